package show

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"
)

// JSON returns an encoder that writes one value a line. For a terminal it also escapes the control
// characters that JSON allows in strings, which leaves the value as it is.
func JSON(out io.Writer, terminal bool) *json.Encoder {
	if terminal {
		out = jsonEscaper{out}
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// jsonEscaper relies on the encoder writing each value whole.
type jsonEscaper struct{ out io.Writer }

func (e jsonEscaper) Write(value []byte) (int, error) {
	var escaped []byte
	for _, r := range string(value) {
		if r != '\n' && controlsTerminal(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	_, err := e.out.Write(escaped)
	return len(value), err
}
