package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/cmd/internal/show"
)

const (
	exitFailure = 1
	exitMisuse  = 2
)

func rootCommand() *cobra.Command {
	root := parentCommand("troupe", "TroupeMQ: a durable message broker and its client",
		serveCommand(),
		configCommand(),
		topicCommand(),
		groupCommand(),
		messageCommand(),
		dlqCommand(),
		doctorCommand(),
		sendCommand(),
		consumeCommand(),
		transactionCommand(),
		clusterCommand(),
		userCommand(),
		backupCommand(),
		restoreCommand(),
		checkCommand(),
		migrateCommand(),
		benchCommand(),
		chaosCommand(),
		versionCommand(),
	)
	root.Version = buildVersion().Version
	root.SilenceErrors, root.SilenceUsage = true, true
	completeNames(root)
	return root
}

// Run runs a command line on the standard streams, and returns its exit code.
func Run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	// A closed pipe must be an error from Write, so that a command can still commit and report.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := rootCommand()
	root.SetArgs(args)
	started := false
	onStart(root, func() { started = true })
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, errReported) {
		return exitFailure
	}
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(command.ErrOrStderr(), "troupe:", show.Safe(line))
	}
	if _, misused := errors.AsType[misuseError](err); misused || !started {
		fmt.Fprintf(command.ErrOrStderr(), "Run '%s --help' for usage.\n", command.CommandPath())
		return exitMisuse
	}
	return exitFailure
}

// onStart calls started when any command's RunE begins. Errors before that are cobra's, about the command line.
func onStart(command *cobra.Command, started func()) {
	if run := command.RunE; run != nil {
		command.RunE = func(command *cobra.Command, args []string) error {
			started()
			return run(command, args)
		}
	}
	for _, child := range command.Commands() {
		onStart(child, started)
	}
}

// errReported is a failure that the command's output has already stated.
var errReported = errors.New("already reported")

// misuseError is a command line that cannot be right, whatever the broker's state.
type misuseError struct{ error }

func misuse(format string, args ...any) error { return misuseError{fmt.Errorf(format, args...)} }

// parentCommand returns a noun that does nothing without one of its verbs.
func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use:                        name + " COMMAND",
		Short:                      short,
		Args:                       cobra.ArbitraryArgs,
		DisableFlagsInUseLine:      true,
		SuggestionsMinimumDistance: 2,
		RunE: func(parent *cobra.Command, args []string) error {
			if len(args) == 0 {
				fmt.Fprintln(parent.ErrOrStderr(), parent.UsageString())
				return misuse("a command is needed")
			}
			if near := parent.SuggestionsFor(args[0]); len(near) > 0 {
				return misuse("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
			}
			return misuse("unknown command %q", args[0])
		},
	}
	parent.AddCommand(children...)
	return parent
}

// asMisuse marks a query that no broker could answer.
func asMisuse(err error) error {
	if errors.Is(err, client.ErrInvalid) || errors.Is(err, client.ErrBadName) {
		return misuseError{err}
	}
	return err
}
