package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	progressInterval = time.Second
	// progressItems is how many of the things awaited a line names.
	progressItems = 4
)

// progress says on stderr what a command is waiting for, when that has changed and at most once a second.
type progress struct {
	command *cobra.Command
	next    time.Time
	told    []string
}

// newProgress keeps quiet about a wait that is over within patience.
func newProgress(command *cobra.Command, patience time.Duration) *progress {
	return &progress{command: command, next: time.Now().Add(patience)}
}

func (p *progress) tell(pending []string) {
	if time.Now().Before(p.next) || slices.Equal(pending, p.told) {
		return
	}
	p.told, p.next = pending, time.Now().Add(progressInterval)
	notify(p.command, "waiting: %s", abridge(pending))
}

func abridge(items []string) string {
	if len(items) <= progressItems {
		return strings.Join(items, "; ")
	}
	return fmt.Sprintf("%s; and %d more", strings.Join(items[:progressItems], "; "), len(items)-progressItems)
}
