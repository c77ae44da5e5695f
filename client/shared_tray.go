package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/client/internal/link"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/compress"
)

const (
	// prefetchTime is how much work a consumer keeps ready beyond its running handlers. Slower handlers
	// get none, since a message that waits here could be running elsewhere.
	prefetchTime = 50 * time.Millisecond
	// maxShelfTime is how long a message may wait for a handler before it goes back to the group.
	maxShelfTime  = time.Second
	maxReadyCount = 2 * messages.MaxPullCount
	maxReadyBytes = 32 << 20
)

// tray is what a SharedConsumer's Popper and its handlers share. The Popper keeps nothing else, so it may
// crash. The methods need the mutex unless they say otherwise.
type tray struct {
	client   *Client
	settings *consumerSettings

	monitor
	// arrived wakes handlers, and the monitor everyone else who waits.
	arrived sync.Cond

	subscriptions *subscriptions
	routes        map[string]*link.Watch
	popper        *actor.PID
	// rung says that the Popper has been told to look.
	rung, polled, closing bool
	fatal                 error
	outlets               []*outlet

	ready      []*popped
	readyBytes int
	// asked is the most that a Poll which found nothing wants, and busy counts the running handlers.
	asked, busy, unfinished int
	// batchSize is the most that a handler takes at once.
	batchSize int
	// pace is how long a handler has lately taken; zero before the first has returned.
	pace              time.Duration
	succeeded, failed uint64
}

func newTray(c *Client, settings *consumerSettings) *tray {
	t := &tray{client: c, settings: settings, subscriptions: &subscriptions{topics: map[string]*subscription{}}}
	t.arrived.L = &t.mu
	return t
}

type poppedState uint8

const (
	poppedReady poppedState = iota
	// poppedOut is with a handler, or with the caller of Poll.
	poppedOut
	// poppedReporting has an outcome that the broker has yet to store.
	poppedReporting
	poppedDone
	// poppedLost has been or will be delivered again.
	poppedLost
)

// popped is one delivery, with its receipt.
type popped struct {
	delivery      Delivery
	haul          *haul
	name          queueName
	offset, token uint64
	state         poppedState
	startedAt     time.Time
	// cancel ends the handler that runs for it.
	cancel context.CancelCauseFunc
	// failure is nil for a message that is finished or goes back unseen.
	failure  *failure
	unwanted bool
}

// haul is the deliveries of one pop, which are extended together.
type haul struct {
	from     *outlet
	messages []popped
	// held counts those that are ready or out.
	held                      int
	poppedAt, renewAt, endsAt time.Time
}

func (m *popped) held() bool { return m.state <= poppedOut }

func deliveryEnded(m *popped) error {
	return messages.Fail(messages.Code_CODE_FENCED, "this delivery of offset %d in queue %d of topic %s has ended", m.offset, m.name.queue, m.name.topic)
}

func (t *tray) ring() {
	if !t.rung && t.popper != nil {
		t.rung = true
		t.client.system.Send(t.popper, &messages.ProgressMade{})
	}
}

// room returns how many more messages the consumer could use now.
func (t *tray) room() int {
	switch handlers := t.settings.handlers; {
	case t.closing || t.readyBytes >= maxReadyBytes:
		return 0
	case t.polled:
		return t.asked - len(t.ready)
	case t.pace == 0:
		return (handlers-t.busy)*t.batchSize - len(t.ready)
	default:
		ahead := min(time.Duration(handlers)*(prefetchTime/t.pace), maxReadyCount)
		return (handlers-t.busy)*t.batchSize + min(int(ahead)*t.batchSize, maxReadyCount) - len(t.ready)
	}
}

func (t *tray) offer(m *popped) {
	t.ready, t.readyBytes = append(t.ready, m), t.readyBytes+len(m.delivery.record)
}

// take returns the next message that is still ours, or nil.
func (t *tray) take(now time.Time) *popped {
	for len(t.ready) > 0 {
		if m := t.takeFirst(now); m != nil {
			return m
		}
	}
	return nil
}

// takeFirst returns nil if the first ready message is no longer ours.
func (t *tray) takeFirst(now time.Time) *popped {
	m := t.shift()
	if m.state == poppedReady && now.Before(m.haul.endsAt) {
		m.state, m.startedAt = poppedOut, now
		return m
	}
	t.release(m, poppedLost)
	return nil
}

func (t *tray) shift() (m *popped) {
	m, t.ready[0], t.ready = t.ready[0], nil, t.ready[1:]
	t.readyBytes -= len(m.delivery.record)
	return m
}

// release ends the extension of a message, and reports whether it was still held.
func (t *tray) release(m *popped, next poppedState) bool {
	if !m.held() {
		return false
	}
	m.state = next
	m.haul.held--
	t.unfinished--
	return true
}

// settle queues a message's outcome for the broker. Success is reported even for one that was given up
// as lost, since its receipt is good until it is delivered again.
func (t *tray) settle(m *popped, f *failure) {
	switch d := m.haul.from; {
	case f == nil && (t.release(m, poppedReporting) || m.state == poppedLost && m.failure == nil && !d.left):
		t.succeeded++
		m.state, d.finished.waiting = poppedReporting, append(d.finished.waiting, m)
	case f != nil && t.release(m, poppedReporting):
		t.failed++
		m.failure, d.refused.waiting = f, append(d.refused.waiting, m)
	}
	t.ring()
}

func (t *tray) giveBack(m *popped) {
	if d := m.haul.from; t.release(m, poppedLost) {
		d.unseen.waiting = append(d.unseen.waiting, m)
	}
}

func (t *tray) lose(m *popped) {
	if t.release(m, poppedLost) && m.cancel != nil {
		m.cancel(deliveryEnded(m))
	}
}

func (t *tray) poll(limit int) (taken []*popped) {
	now, bytes := time.Now(), 0
	for len(taken) < limit && bytes < maxPollBytes {
		m := t.take(now)
		if m == nil {
			break
		}
		taken, bytes = append(taken, m), bytes+len(m.delivery.record)
	}
	if len(taken) > 0 {
		t.asked = 0
	} else if t.asked < limit { // Polls that wait together would otherwise keep waking each other.
		t.asked = limit
		t.ring()
	}
	return taken
}

// open inflates the body. It needs no mutex.
func (m *popped) open() (*Delivery, error) {
	d := &m.delivery
	if d.record.Flags()&messages.FlagCompressed == 0 {
		return d, nil
	}
	inflated := *d // So that the haul does not keep the body.
	var err error
	inflated.Body, err = compress.Unpack(d.record.Body(), d.record.Flags())
	return &inflated, Permanent(err)
}

// openPolled gives back what does not fit once it is inflated. It takes the mutex itself.
func (t *tray) openPolled(taken []*popped) []*Delivery {
	deliveries, bytes := make([]*Delivery, 0, len(taken)), 0
	for _, m := range taken {
		if bytes >= maxPollBytes {
			t.locked(func() { t.giveBack(m); t.ring() })
		} else if delivery, err := m.open(); err != nil {
			t.locked(func() { t.settle(m, failureOf(err)) })
		} else {
			deliveries, bytes = append(deliveries, delivery), bytes+len(delivery.Body)
		}
	}
	return deliveries
}

// settlePolled takes the mutex itself.
func (t *tray) settlePolled(deliveries []*Delivery, f *failure) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range deliveries {
		if m := d.popped; m != nil && m.haul.from.tray == t && t.polled {
			t.settle(m, f)
		}
	}
}

func (t *tray) beginClosing() {
	for t.closing = true; len(t.ready) > 0; {
		t.giveBack(t.shift())
	}
	t.arrived.Broadcast()
	t.notify()
	t.ring()
}

// abandonAll gives back polled messages. Those of handlers that still run stay hidden until their time is
// up, since the handlers may not have stopped.
func (t *tray) abandonAll() {
	for _, d := range t.outlets {
		for m := range d.held() {
			if t.polled {
				t.giveBack(m)
			} else if t.release(m, poppedLost) && m.cancel != nil {
				m.cancel(ErrClosed)
			}
		}
	}
	t.ring()
}

func (t *tray) left() bool {
	return !t.rung && !slices.ContainsFunc(t.outlets, func(d *outlet) bool { return !d.left })
}

// end gives up what has not been reported, and counts the finished messages among that.
func (t *tray) end() (unacknowledged int) {
	for _, d := range t.outlets {
		d.left, unacknowledged = true, unacknowledged+len(d.finished.waiting)+len(d.finished.sent)
		for _, m := range slices.Concat(d.finished.waiting, d.finished.sent, d.refused.waiting, d.refused.sent) {
			m.state = poppedLost
		}
	}
	t.notify()
	return unacknowledged
}
