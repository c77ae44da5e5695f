package cli

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cluster/config"
	"github.com/troupemq/troupe/cmd/internal/show"
	"github.com/troupemq/troupe/cmd/internal/when"
)

func checkRange(flag string, value, least, most int) error {
	if value < least || value > most {
		return misuse("--%s is %d; it must be from %d to %d", flag, value, least, most)
	}
	return nil
}

// span is a flag for a time above zero, which unlike pflag's may be given in days. It is zero until set.
type span time.Duration

func (s *span) Type() string { return "DURATION" }

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (s *span) Set(text string) error {
	d, err := config.ParseDuration(text)
	*s = span(d)
	return err
}

func addForceFlag(command *cobra.Command) { command.Flags().Bool("force", false, "do not ask") }

// confirm asks before something destructive, unless the command has --force.
func confirm(command *cobra.Command, format string, args ...any) error {
	if forced, _ := command.Flags().GetBool("force"); forced {
		return nil
	}
	return show.Confirm(command.Context(), os.Stdin, command.ErrOrStderr(), fmt.Sprintf(format, args...))
}

// moment is a flag for a time as people type it. It is zero until set.
type moment time.Time

func (m *moment) Type() string { return "TIME" }

func (m *moment) String() string { return clock(time.Time(*m)) }

func (m *moment) Set(text string) error {
	at, err := when.Parse(text, time.Now())
	*m = moment(at)
	return err
}

func requireFlags(command *cobra.Command, names ...string) {
	for _, name := range names {
		if err := command.MarkFlagRequired(name); err != nil {
			panic(err) // The command lacks the flag.
		}
	}
}

// addDataFlag is for commands that work on a stopped node's directory, which they find as serve does.
func addDataFlag(command *cobra.Command, dir *string) {
	command.Flags().StringVar(dir, "data", cmp.Or(os.Getenv("TROUPE_DATA"), cluster.DefaultConfig().DataDir), "the data directory, as a `PATH`")
}
