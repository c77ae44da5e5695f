package frame_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/troupemq/troupe/remote/frame"
)

// sendLocated writes a head, a part that is said to lie in a file of these contents from byte 3 on, and a tail.
func sendLocated(t *testing.T, contents, part []byte, stall time.Duration) (*frame.Writer[[]byte], io.Reader) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "log")
	writeErr := os.WriteFile(path, contents, 0o600)
	file, err := os.Open(path)
	if err = errors.Join(writeErr, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	near, far := socketPair(t)
	writer := frame.NewWriter(near, frame.WriterOptions[[]byte]{Stall: stall, Encode: func(out *frame.Output, part []byte) error {
		defer out.Release()
		out.Locate(func([]byte) (syscall.Conn, int64) { return file, 3 })
		out.Add(part)
		return nil
	}})
	writer.Write([]byte("head"), part, []byte("tail"))
	writer.Close()
	return writer, far
}

func TestALocatedPartComesFromItsFileInItsPlace(t *testing.T) {
	contents := send(1, 20<<20).Records // More than a socket holds.
	want := slices.Concat([]byte("head"), contents[3:len(contents)-5], []byte("tail"))
	_, far := sendLocated(t, contents, make([]byte, len(contents)-8), 0)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(far, got); err != nil || !bytes.Equal(got, want) {
		t.Errorf("other bytes came, or %v", err)
	}
}

func TestALocatedPartFailsTheWriterIfItCannotBeSent(t *testing.T) {
	short, _ := sendLocated(t, make([]byte, 100), make([]byte, 1<<20), 0)
	if <-short.Ended(); !errors.Is(short.Err(), io.ErrUnexpectedEOF) {
		t.Errorf("a file that was cut short gave %v", short.Err())
	}
	unread, _ := sendLocated(t, make([]byte, 33<<20), make([]byte, 32<<20), 20*time.Millisecond)
	if <-unread.Ended(); !errors.Is(unread.Err(), os.ErrDeadlineExceeded) {
		t.Errorf("a reader that never reads gave %v", unread.Err())
	}
}
