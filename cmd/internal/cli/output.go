package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/cmd/internal/show"
)

func addJSONFlag(command *cobra.Command) {
	command.Flags().Bool("json", false, "print JSON for scripts")
}

func wantsJSON(command *cobra.Command) bool {
	wanted, _ := command.Flags().GetBool("json")
	return wanted
}

// report prints value as one line of JSON under --json, and otherwise the table that rows fills.
func report[T any](command *cobra.Command, value T, rows func(show.Table)) error {
	out := bufio.NewWriter(command.OutOrStdout())
	if wantsJSON(command) {
		return errors.Join(show.JSON(out, show.IsTerminal(os.Stdout)).Encode(value), out.Flush())
	}
	table := show.NewTable(out)
	rows(table)
	return errors.Join(table.Flush(), out.Flush())
}

// notify tells the user something on stderr, where it does not mix with a command's results.
func notify(command *cobra.Command, format string, args ...any) {
	fmt.Fprintln(command.ErrOrStderr(), show.Safe(fmt.Sprintf(format, args...)))
}
