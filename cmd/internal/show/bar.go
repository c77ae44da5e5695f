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
	return Bar{progressbar.NewOptions(max(steps, 1),
		progressbar.OptionSetWriter(out), progressbar.OptionSetVisibility(IsTerminal(out)), progressbar.OptionSetDescription(doing),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(), progressbar.OptionThrottle(100*time.Millisecond))}
}

// Set says how many steps are done. The work matters more than its picture, so nothing can fail.
func (b Bar) Set(done int) { _ = b.bar.Set(done) }

// Close clears the bar.
func (b Bar) Close() { _ = b.bar.Finish() }
