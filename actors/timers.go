package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/actors/schedule"
	"github.com/troupemq/troupe/actors/sequencer"
	"github.com/troupemq/troupe/actors/state"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store"
)

const (
	maxReleaseCount = 4096
	maxReleaseBytes = 1 << 20
	// lookupsPerTurn keeps looking up next second's timers from making this second's late.
	lookupsPerTurn = 256
	// maxExactTimers bounds memory when a great many fall due together.
	maxExactTimers = 1 << 20
	// maxSleep notices a clock that has been set forward.
	maxSleep   = time.Second
	retryDelay = 100 * time.Millisecond
	// damagedDelay is how long a timer whose record cannot be read waits, so that the others can pass.
	damagedDelay = time.Minute
)

var delayedQueue = store.QueueKey{TopicID: messages.DelayedTopicID}

// timers releases delayed records when they fall due, while its replica leads. All that it knows comes
// from the delayed queue, and the sequencer ignores a release that has been made before, so it may
// restart at any point.
type timers struct {
	*Incarnation
	self  *actor.PID
	alarm alarm

	held     *state.Held
	schedule schedule.Schedule
	// releasing is in flight as the request with this ID.
	releasing []schedule.Timer
	releaseID uint64
	turnDue   bool
}

func (t *timers) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *messages.HeldChanged:
		t.follow(message)
	case *messages.Replies:
		t.released(message.Replies[len(message.Replies)-1])
	case *messages.Reply:
		t.released(message)
	case *messages.Alarm:
		t.alarm.rang()
	case *messages.Turn:
		t.turnDue = false
	case *actor.Started:
		t.self, t.alarm = ctx.Self(), alarm{system: t.system, to: ctx.Self()}
		t.system.Send(t.applier, &messages.Watch{Watcher: t.self, HeldTopicId: messages.DelayedTopicID})
	case *actor.Stopping, *actor.Restarting:
		t.alarm.stop()
		t.system.Send(t.applier, &messages.Watch{Watcher: t.self, HeldTopicId: messages.DelayedTopicID, Cancel: true})
		t.held = nil
	}
	if t.held != nil {
		now := t.config.Now()
		t.lookUp(now)
		t.release(now)
		t.sleep(now)
	}
}

func (t *timers) follow(change *messages.HeldChanged) {
	var from uint64
	switch {
	case change.Image != nil:
		var err error
		t.held, err = state.RestoreHeld(change.Image)
		must(err)
		t.schedule = schedule.Schedule{}
	case t.held == nil:
		return
	default:
		from, t.held.Next = t.held.Next, change.NextTicket
		t.held.Pending.AddRange(from, change.NextTicket)
		for _, ticket := range change.Removed {
			t.held.Pending.Remove(ticket)
		}
	}
	if from < t.held.Next {
		t.load(from)
	}
}

// load schedules the pending tickets from one on, by the due seconds in the queue's index.
func (t *timers) load(from uint64) {
	buffer := slotBuffers.Get().(*[slotsPerRead]store.Slot)
	defer slotBuffers.Put(buffer)
	var first uint64
	var slots []store.Slot
	pending := t.held.Pending.Iterator()
	for pending.AdvanceIfNeeded(from); pending.HasNext(); {
		ticket := pending.Next()
		if ticket >= first+uint64(len(slots)) {
			first = ticket
			// Without its slot a ticket counts as due, and reading its record then meets the cause.
			_ = t.repairing(delayedQueue, func() (err error) {
				slots, err = t.store.Slots(delayedQueue, first, buffer[:0:min(t.held.Next-first, slotsPerRead)])
				return err
			})
		}
		var second uint32
		if len(slots) > 0 {
			second = slots[ticket-first].Hash
		}
		t.schedule.Add(ticket, second)
	}
}

// lookUp reads the exact times of the records that are due by the end of the next second.
func (t *timers) lookUp(now time.Time) {
	if t.schedule.Timers() >= maxExactTimers {
		return
	}
	for _, ticket := range t.schedule.Take(nil, uint32(now.Unix()+1), lookupsPerTurn) {
		if record := t.read(ticket, now); record != nil {
			t.schedule.Set(schedule.Timer{DueMs: record.DueMs(), Ticket: ticket})
		}
	}
}

// read returns a pending record. One that cannot be read is tried again later, never dropped.
func (t *timers) read(ticket uint64, now time.Time) messages.Record {
	if !t.held.Pending.Contains(ticket) {
		return nil
	}
	record, err := t.recordAt(delayedQueue, ticket)
	if err != nil {
		t.schedule.Set(schedule.Timer{DueMs: now.Add(damagedDelay).UnixMilli(), Ticket: ticket})
		return nil
	}
	return record
}

func (t *timers) release(now time.Time) {
	if t.releasing != nil {
		return
	}
	var records []byte
	for len(t.releasing) < maxReleaseCount && len(records) < maxReleaseBytes {
		timer, ok := t.schedule.Next()
		if !ok || timer.DueMs > now.UnixMilli() {
			break
		}
		t.schedule.Pop()
		switch record := t.read(timer.Ticket, now); {
		case record == nil:
		case record.DueMs() > now.UnixMilli():
			t.schedule.Set(schedule.Timer{DueMs: record.DueMs(), Ticket: timer.Ticket})
		default:
			records, t.releasing = append(records, record...), append(t.releasing, timer)
		}
	}
	if t.releasing == nil {
		return
	}
	request := messages.NewInternal(t.config.Broker, &messages.Internal{
		Kind: &messages.Internal_Release{Release: &messages.ReleaseHeld{TopicId: messages.DelayedTopicID}},
	})
	t.releaseID = t.requestIDs.Add(1)
	request.Id, request.Origin, request.Records = t.releaseID, &messages.Origin{ReplyTo: t.self}, records
	t.Propose(request)
}

func (t *timers) released(reply *messages.Reply) {
	if reply.Id != t.releaseID || t.releasing == nil {
		return
	}
	now := t.config.Now()
	if reply.Failure == nil {
		t.metrics.released.Inc(int64(len(t.releasing)))
		t.metrics.lateness.RecordDuration(now.Sub(time.UnixMilli(t.releasing[0].DueMs)))
	} else {
		for _, timer := range t.releasing {
			t.schedule.Set(schedule.Timer{DueMs: now.Add(retryDelay).UnixMilli(), Ticket: timer.Ticket})
		}
	}
	t.releasing = nil
}

func (t *timers) sleep(now time.Time) {
	wait, waiting := maxSleep, false
	if second, ok := t.schedule.Earliest(); ok && t.schedule.Timers() < maxExactTimers {
		wait, waiting = min(wait, time.Unix(int64(second)-1, 0).Sub(now)), true
	}
	if timer, ok := t.schedule.Next(); ok && t.releasing == nil {
		wait, waiting = min(wait, time.UnixMilli(timer.DueMs).Sub(now)), true
	}
	switch {
	case wait > 0 && waiting:
		t.alarm.ringBy(time.Now().Add(wait))
	case waiting && !t.turnDue:
		t.turnDue = true
		t.system.Send(t.self, &messages.Turn{})
	}
}

// cancelDelay passes the request to the Replica once the ticket has proved to be that message's.
func (i *Incarnation) cancelDelay(request *messages.Request, cancel *messages.CancelDelay) {
	i.offload(request, func() error {
		record, err := i.recordAt(delayedQueue, cancel.Ticket)
		switch {
		case isGone(err), err == nil && (string(record.Topic()) != cancel.Topic || string(record.Properties().Get(messages.PropertyID)) != cancel.Id):
			return sequencer.NotPending(cancel)
		case err == nil:
			i.Propose(request)
		}
		return err
	})
}
