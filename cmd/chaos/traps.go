package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
)

var errInjected = errors.New("injected panic")

// busyWindow is how recently an actor must have had a message to be drawn at random.
const busyWindow = time.Second

// traps panics or stalls the actors of one process. The zero value has none set.
type traps struct {
	mu    sync.Mutex
	armed []*trap
	// seen has each kind of actor's latest message of each type.
	seen map[step]time.Time
	// frozen stops every actor for good.
	frozen bool
}

type step struct{ actor, message string }

type trap struct {
	step
	left  int
	stall time.Duration
	// report runs before the first panic, which may end the process.
	report func(detail string)
	// sprung is closed at the first step that the trap catches, and done at the last.
	sprung, done chan struct{}
}

func (s step) covers(other step) bool {
	return (s.actor == "" || s.actor == other.actor) && (s.message == "" || s.message == other.message)
}

// intercept runs in every actor before every message.
func (t *traps) intercept(kind string, message proto.Message) {
	caught, frozen := t.catch(step{kind, string(proto.MessageName(message).Name())})
	switch {
	case frozen:
		select {}
	case caught == nil:
	case caught.stall > 0:
		time.Sleep(caught.stall)
	default:
		panic(errInjected)
	}
}

func (t *traps) catch(at step) (caught *trap, frozen bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen == nil {
		t.seen = map[step]time.Time{}
	}
	t.seen[at] = time.Now()
	for _, armed := range t.armed {
		if armed.left == 0 || !armed.covers(at) {
			continue
		}
		if armed.report != nil {
			armed.report(fmt.Sprintf("%s at %s", at.actor, at.message))
			armed.report = nil
			close(armed.sprung)
		}
		if armed.left--; armed.left == 0 {
			close(armed.done)
		}
		return armed, t.frozen
	}
	return nil, t.frozen
}

func (t *traps) locked(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

// steps lists what has happened lately or, within zero, at all.
func (t *traps) steps(within time.Duration) (steps []step) {
	t.locked(func() {
		for at, last := range t.seen {
			if within == 0 || time.Since(last) < within {
				steps = append(steps, at)
			}
		}
	})
	slices.SortFunc(steps, func(a, b step) int { return slices.Compare([]string{a.actor, a.message}, []string{b.actor, b.message}) })
	return steps
}

func (t *traps) actors(within time.Duration) (kinds []string) {
	for _, at := range t.steps(within) {
		kinds = append(kinds, at.actor)
	}
	return slices.Compact(kinds)
}

// aim draws what the fault leaves open. Each type of message is as likely as another, however rare it is.
func (t *traps) aim(o order) step {
	wanted := step{o.Fault.Actor, o.Fault.Message}
	choices := slices.DeleteFunc(t.steps(busyWindow), func(at step) bool { return !wanted.covers(at) })
	if len(choices) == 0 {
		return wanted
	}
	return pick(rand.New(rand.NewPCG(o.Seed, 0)), choices)
}

// spring sets a trap and returns when it is over, with whether it caught anything.
func (t *traps) spring(o order, tookEffect func(detail string)) bool {
	set := &trap{step: t.aim(o), left: max(o.Fault.Times, 1), report: tookEffect, sprung: make(chan struct{}), done: make(chan struct{})}
	if o.Fault.Kind == Stall {
		set.stall = o.Fault.For
	}
	t.locked(func() { t.armed = append(t.armed, set) })
	defer t.locked(func() { t.armed = slices.DeleteFunc(t.armed, func(other *trap) bool { return other == set }) })
	select {
	case <-set.sprung:
	case <-time.After(o.Fault.For):
		return false
	}
	select {
	case <-set.done:
		time.Sleep(set.stall)
	case <-time.After(o.Fault.For):
	}
	return true
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }
