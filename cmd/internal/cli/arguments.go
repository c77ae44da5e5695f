package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/messages"
)

// arguments accepts the arguments that the command's Use names: each WORD is required, each [WORD] optional.
func arguments(command *cobra.Command, args []string) error {
	names := strings.Fields(command.Use)[1:]
	switch {
	case len(args) > len(names):
		return misuse("unexpected argument %q; usage: %s", args[len(names)], command.UseLine())
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return misuse("%s is missing; usage: %s", names[len(args)], command.UseLine())
	}
	return nil
}

// topicArguments is arguments for a command whose first one names a topic.
func topicArguments(command *cobra.Command, args []string) error {
	if err := arguments(command, args); err != nil {
		return err
	}
	return messages.CheckTopic(args[0])
}

// groupArguments is arguments for a command whose first one, if it is given, names a consumer group.
func groupArguments(command *cobra.Command, args []string) error {
	if err := arguments(command, args); err != nil || len(args) == 0 {
		return err
	}
	return messages.CheckGroup(args[0])
}
