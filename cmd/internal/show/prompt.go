package show

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// Confirm asks a yes-or-no question before something destructive, and fails unless the answer is yes.
// Without a terminal to ask on, it fails and points to --force.
func Confirm(ctx context.Context, in *os.File, out io.Writer, question string) error {
	if !IsTerminal(in) {
		return fmt.Errorf("%s There is no terminal to ask on; pass --force to go ahead", question)
	}
	fmt.Fprintf(out, "%s [y/N] ", Safe(question))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // The end of input is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("cancelled; nothing was changed")
}
