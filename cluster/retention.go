package cluster

import (
	"slices"
	"time"
)

// Retention says when messages are deleted, and how full the disk may get. Unless Hours or Force is
// set, nothing goes that a consumer group has yet to finish.
type Retention struct {
	// Age is how long messages are kept in topics that have no age of their own.
	Age time.Duration
	// Interval is the time between searches for messages to delete.
	Interval time.Duration
	// Hours are the hours of the local day in which messages past their age go even if they are unread.
	Hours []int
	// Force deletes the oldest messages, read or not, while more than ForcePercent of the disk is used.
	Force        bool
	ForcePercent int
	// AlertPercent is the use of the disk at which the node warns.
	AlertPercent int
	// FloorBytes is the free space at which sends stop. Zero means a sixteenth of the disk, up to 512 MiB.
	FloorBytes int64
}

func (r *Retention) fill(defaults Retention) {
	fill(&r.Age, defaults.Age)
	fill(&r.Interval, defaults.Interval)
	fill(&r.ForcePercent, defaults.ForcePercent)
	fill(&r.AlertPercent, defaults.AlertPercent)
}

func (r *Retention) check(require func(ok bool, format string, args ...any)) {
	require(r.Age > 0, "the retention must be positive, not %v", r.Age)
	require(r.Interval > 0, "the interval between retention's sweeps must be positive, not %v", r.Interval)
	require(!slices.ContainsFunc(r.Hours, func(hour int) bool { return hour < 0 || hour > 23 }), "the hours for deletion are from 0 to 23, not %v", r.Hours)
	require(r.FloorBytes >= 0, "the free-space floor cannot be negative")
	for _, percent := range []int{r.AlertPercent, r.ForcePercent} {
		require(percent > 0 && percent <= 100, "a share of the disk is from 1 to 100 percent, not %d", percent)
	}
}
