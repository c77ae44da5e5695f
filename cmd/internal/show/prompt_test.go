//go:build unix

package show

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestConfirmNeedsAYesFromATerminal(t *testing.T) {
	keyboard, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer keyboard.Close()
	defer terminal.Close()
	for answer, want := range map[string]bool{"y\n": true, "YES\n": true, "\n": false, "yep\n": false} {
		if _, err := keyboard.WriteString(answer); err != nil {
			t.Fatal(err)
		}
		if err := Confirm(t.Context(), terminal, io.Discard, "Delete?"); (err == nil) != want {
			t.Errorf("%q: %v", answer, err)
		}
	}
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer nothing.Close()
	if err := Confirm(t.Context(), nothing, io.Discard, "Delete?"); err == nil || !strings.Contains(err.Error(), "--force") {
		t.Errorf("without a terminal: %v", err)
	}
}
