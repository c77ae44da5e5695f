package show

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// Bar shows how far long work has come. It draws only on a terminal, and leaves nothing behind.
type Bar struct{ bar *progressbar.ProgressBar }

// NewBar starts a bar for so many steps.
func NewBar(out *os.File, doing string, steps int) Bar {
	return newBar(out, doing, int64(max(steps, 1)), false)
}

// NewByteBar starts a bar for so many bytes, or for an unknown number if that is negative.
func NewByteBar(out *os.File, doing string, bytes int64) Bar { return newBar(out, doing, bytes, true) }

func newBar(out *os.File, doing string, total int64, bytes bool) Bar {
	return Bar{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(out), progressbar.OptionSetVisibility(IsTerminal(out)), progressbar.OptionSetDescription(Safe(doing)),
		progressbar.OptionShowBytes(bytes), progressbar.OptionUseIECUnits(true),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(), progressbar.OptionThrottle(100*time.Millisecond))}
}

// Write counts bytes as done.
func (b Bar) Write(data []byte) (int, error) {
	_ = b.bar.Add(len(data))
	return len(data), nil
}

// Set says how many steps are done. The work matters more than its picture, so nothing can fail.
func (b Bar) Set(done int) { _ = b.bar.Set(done) }

// Close clears the bar.
func (b Bar) Close() { _ = b.bar.Finish() }
