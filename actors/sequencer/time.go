package sequencer

import (
	"time"

	"github.com/troupemq/troupe/messages"
)

// Clock tells the time of day, which can jump, and an uptime, which cannot.
type Clock interface {
	Now() time.Time
	Uptime() time.Duration
}

// idleEntryInterval is how often an idle leader logs the elapsed time while marks wait to expire. What it has
// not logged is lost with it, which lengthens their window.
const idleEntryInterval = 10 * time.Second

func (s *Sequencer) now() time.Time { return s.clock.Now() }

func (s *Sequencer) elapsedNowMs() int64 {
	if s.state.Level() == messages.Level1 {
		return max(s.state.TimeMs, s.now().UnixMilli())
	}
	return s.elapsedMs + (s.clock.Uptime() - s.uptime).Milliseconds()
}

// begin fixes the entry's time, which every replica then uses for all of it.
func (s *Sequencer) begin() {
	if s.begun {
		return
	}
	s.begun = true
	nowMs, before := s.now().UnixMilli(), s.state.ElapsedMs
	s.state.Begin(s.index, nowMs, s.elapsedNowMs())
	if s.state.Level() == messages.Level1 {
		s.elapsedMs, s.uptime = s.state.ElapsedMs, s.clock.Uptime()
	}
	if s.farBehindLog(nowMs) {
		// The log may have been idle for long, so the step is from where its time would be by now.
		step := &messages.ClockStep{Position: s.position, FromMs: s.state.TimeMs + s.state.ElapsedMs - before, ElapsedMs: s.state.ElapsedMs, ToMs: nowMs}
		s.emit(&messages.Command{Kind: &messages.Command_ClockStep{ClockStep: step}})
	}
}

// redate moves the due times of waits to the entry's clock, if that has jumped since they were reckoned. A wrong due time
// is later corrected by its record's stamp, so both must come from one clock. It returns the time that they now count from.
func (s *Sequencer) redate(records []byte, reckonedMs int64) int64 {
	s.begin()
	jumpMs := s.state.TimeMs - reckonedMs
	if max(jumpMs, -jumpMs) <= messages.ClockTolerance.Milliseconds() || s.state.Level() == messages.Level1 {
		return reckonedMs
	}
	for record := range messages.Records(records) {
		if record.DueMs() != 0 && !record.NamesDueTime() {
			record.SetDueMs(record.DueMs() + jumpMs)
		}
	}
	return s.state.TimeMs
}

// farBehindLog reports whether the log's time should step back to the clock's. Over a smaller gap it stands still.
func (s *Sequencer) farBehindLog(nowMs int64) bool {
	return s.state.TimeMs-nowMs > messages.ClockTolerance.Milliseconds() && s.state.Level() > messages.Level1
}

// KeepTime begins an entry if the time alone calls for one.
func (s *Sequencer) KeepTime() {
	idle := s.elapsedNowMs()-s.state.ElapsedMs >= idleEntryInterval.Milliseconds()
	if s.farBehindLog(s.now().UnixMilli()) || idle && s.state.Level() > messages.Level1 && !s.state.Marks.Empty() {
		s.begin()
	}
}
