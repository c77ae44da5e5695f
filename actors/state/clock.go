package state

import (
	"maps"
	"slices"

	"github.com/troupemq/troupe/messages"
)

const maxClockSteps = 64

// stepClock also brings back the deadlines that were set by the clock as it was.
func (s *State) stepClock(step *messages.ClockStep) {
	s.TimeMs = step.ToMs
	s.ClockSteps = append(slices.Clip(s.ClockSteps[max(len(s.ClockSteps)-maxClockSteps+1, 0):]), step)
	for _, group := range s.Groups {
		for name, cursor := range group.Cursors {
			if cursor.out != nil {
				cursor.out.Hasten(sizeOf(step))
				s.observer.DeliveriesChanged(group.Name, name)
			}
		}
	}
	checks := s.Held[messages.HalfTopicID].Checks
	for ticket, check := range maps.Clone(checks) {
		checks[ticket] = &messages.CheckImage{Ticket: ticket, Count: check.Count, LastMs: min(check.LastMs, step.ToMs)}
	}
	s.observer.ClockStepped()
}

func sizeOf(step *messages.ClockStep) int64 { return step.FromMs - step.ToMs }

// Timeline corrects the times that a wrong clock has stamped on records, so that they rise along the log.
//
// When the log's time steps back, either the clock was ahead before or it is behind now. The present clock is
// trusted: the records before the step count as stored no later than it. But once the clock has jumped forward
// to where it would have been, it is those after the step that were wrong, and count as stored no earlier.
type Timeline []correction

// correction is for a step or, without one, for a jump.
type correction struct {
	*messages.ClockStep
	undone bool
	jump   Jump
}

// Jump says that the present clock is ByMs ahead of the one that made the stamps up to FromMs.
type Jump struct{ FromMs, ByMs int64 }

// NewTimeline judges the steps by the present time and elapsed time.
func NewTimeline(steps []*messages.ClockStep, nowMs, elapsedMs int64) (timeline Timeline) {
	for _, step := range steps {
		unsteppedMs := step.FromMs + elapsedMs - step.ElapsedMs
		timeline = append(timeline, correction{ClockStep: step, undone: nowMs >= max(step.FromMs-messages.ClockTolerance.Milliseconds(), unsteppedMs-sizeOf(step)/2)})
	}
	return timeline
}

// NewCautiousTimeline trusts the clock on neither side of a step, which it dates by the time that has elapsed since.
// That leaves out the time for which the broker was down, so records count as younger than they are, never as older.
// Nor does a forward jump add to a record's age.
func NewCautiousTimeline(steps []*messages.ClockStep, jumps []Jump, nowMs, elapsedMs int64) (timeline Timeline) {
	for _, jump := range jumps {
		timeline = append(timeline, correction{jump: jump})
	}
	for _, step := range steps {
		atMs := nowMs - (elapsedMs - step.ElapsedMs)
		dated := &messages.ClockStep{Position: step.Position, FromMs: atMs, ToMs: atMs}
		timeline = append(timeline, correction{ClockStep: dated}, correction{ClockStep: dated, undone: true})
	}
	return timeline
}

// Correct returns the time that counts for a stamp at a position of the log.
func (t Timeline) Correct(position messages.Position, stampMs int64) int64 {
	writtenMs := stampMs
	for _, step := range t {
		if step.ClockStep == nil {
			if writtenMs <= step.jump.FromMs {
				stampMs = max(stampMs, writtenMs+step.jump.ByMs)
			}
		} else if after := position >= step.Position; after && step.undone {
			stampMs = max(stampMs, step.FromMs)
		} else if !after && !step.undone {
			stampMs = min(stampMs, step.ToMs)
		}
	}
	return stampMs
}

// StoreMs returns when a record counts as stored.
func (t Timeline) StoreMs(record messages.Record) int64 {
	return t.Correct(record.Position(), record.StoreMs())
}

// DueMs returns when a held record falls due. A wait counts from the corrected time, but a time that its sender named stands.
func (t Timeline) DueMs(held messages.Record) int64 {
	errorMs := held.StoreMs() - t.StoreMs(held)
	if errorMs == 0 || held.NamesDueTime() {
		return held.DueMs()
	}
	return held.DueMs() - errorMs
}

// MaxLeadMs returns the most by which DueMs can be earlier than what a record at this position says.
func (t Timeline) MaxLeadMs(position messages.Position) (leadMs int64) {
	for _, step := range t {
		if position < step.GetPosition() && !step.undone {
			leadMs += sizeOf(step.ClockStep)
		}
	}
	return leadMs
}
