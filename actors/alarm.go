package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/mailbox"
)

// alarm sends an actor Alarm by the earliest time asked for. It may also ring when nothing is due.
type alarm struct {
	system *mailbox.System
	to     *actor.PID
	timer  *time.Timer
	at     time.Time
}

func (a *alarm) ringBy(at time.Time) {
	switch {
	case a.timer == nil:
		a.timer = a.system.After(time.Until(at), a.to, &messages.Alarm{})
	case a.at.IsZero() || at.Before(a.at):
		a.timer.Reset(time.Until(at))
	default:
		return
	}
	a.at = at
}

// rang must be called on each Alarm, after which the actor asks again for all its deadlines.
func (a *alarm) rang() time.Time {
	a.at = time.Time{}
	return time.Now()
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
