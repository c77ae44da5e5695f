package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/actors/schedule"
	"github.com/troupemq/troupe/actors/sequencer"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store"
)

const (
	maxReleaseCount = 4096
	maxReleaseBytes = 1 << 20
)

var delayedQueue = store.QueueKey{TopicID: messages.DelayedTopicID}

// timers releases delayed records when they fall due, while its replica leads. The sequencer ignores a
// release that has been made before.
type timers struct {
	agenda
	// releasing is in flight as the request with this ID.
	releasing []schedule.Timer
	releaseID uint64
}

func (t *timers) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *messages.Replies:
		t.released(message.Replies[len(message.Replies)-1])
	case *messages.Reply:
		t.released(message)
	default:
		t.receive(ctx)
	}
	if t.held != nil {
		now := t.config.Now()
		t.lookUp(now)
		t.release(now)
		t.sleep(now, t.releasing == nil)
	}
}

func (t *timers) release(now time.Time) {
	if t.releasing != nil {
		return
	}
	var records []byte
	for len(t.releasing) < maxReleaseCount && len(records) < maxReleaseBytes {
		timer, record := t.takeDue(now)
		if record == nil {
			break
		}
		records, t.releasing = append(records, record...), append(t.releasing, timer)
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

// cancelDelay passes the request to the Replica once the ticket has proved to be that message's.
func (i *Incarnation) cancelDelay(request *messages.Request, cancel *messages.CancelDelay) {
	i.lookUp(request, func() error {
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
