package cli

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cmd/internal/show"
	"github.com/troupemq/troupe/cmd/internal/when"
	"github.com/troupemq/troupe/messages"
)

func addForceFlag(command *cobra.Command) { command.Flags().Bool("force", false, "do not ask") }

// confirm asks before something destructive, unless the command has --force.
func confirm(command *cobra.Command, format string, args ...any) error {
	if forced, _ := command.Flags().GetBool("force"); forced {
		return nil
	}
	return show.Confirm(command.Context(), os.Stdin, command.ErrOrStderr(), fmt.Sprintf(format, args...))
}

// reportPartial is report for a call that may have left some broker groups out. It prints what there is,
// and then fails with their names.
func reportPartial[T any](command *cobra.Command, value T, err error, rows func(show.Table)) error {
	if err != nil && !client.IsPartial(err) {
		return err
	}
	return errors.Join(report(command, value, rows), incomplete(err))
}

func incomplete(err error) error {
	if client.IsPartial(err) {
		return fmt.Errorf("this is incomplete, since not every broker group answered:\n%w", err)
	}
	return err
}

// reportDone prints a value under --json, and otherwise a sentence.
func reportDone[T any](command *cobra.Command, value T, format string, args ...any) error {
	return report(command, value, func(table show.Table) { table.Row(fmt.Sprintf(format, args...)) })
}

// groupArguments is arguments for a command whose first one, if it is given, names a consumer group.
func groupArguments(command *cobra.Command, args []string) error {
	if err := arguments(command, args); err != nil || len(args) == 0 {
		return err
	}
	return messages.CheckGroup(args[0])
}

// moment is a flag for a time as people type it. It is zero until set.
type moment time.Time

func (m *moment) Type() string   { return "TIME" }
func (m *moment) String() string { return clock(time.Time(*m)) }

func (m *moment) Set(text string) error {
	at, err := when.Parse(text, time.Now())
	*m = moment(at)
	return err
}

// clock writes a local time in a form that the flags take back.
func clock(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Local().Format("2006-01-02T15:04:05.000Z07:00")
}

func age(elapsed admin.Elapsed) string {
	if elapsed.Duration < time.Minute {
		return show.Duration(elapsed.Duration)
	}
	return elapsed.Round(time.Second).String()
}

// cell keeps a table's columns countable, and its rows narrow.
func cell(text string) string {
	const width = 60
	if text == "" {
		return "-"
	}
	if runes := []rune(text[:min(len(text), 4*width+4)]); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}

func amount[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
