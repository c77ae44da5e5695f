package show

import (
	"strings"
	"testing"
	"time"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		"plain 订单 é \\ \" 👩\u200d💻": "plain 订单 é \\ \" 👩\u200d💻",
		"\x1b[2J\r\n\t\x7f":         `\x1b[2J\r\n\t\x7f`,
		"\u009b\u202e\u2028":        `\u009b\u202e\u2028`,
		"\xff\ufffd\xe4\xb8":        `\xff` + "\ufffd" + `\xe4\xb8`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestTableKeepsCellsInTheirColumns(t *testing.T) {
	var out strings.Builder
	table := NewTable(&out, "NAME", "TOOK")
	table.Row("a\tb\nc", Duration(1234567*time.Nanosecond))
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	if want := "NAME     TOOK\na\\tb\\nc  1.23ms\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestJSONForATerminal(t *testing.T) {
	var out strings.Builder
	if err := JSON(&out, true).Encode("<é\x7f\u009b\n"); err != nil {
		t.Fatal(err)
	}
	if want := `"<é\u007f\u009b\n"` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
