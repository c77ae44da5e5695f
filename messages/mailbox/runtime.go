package mailbox

import (
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// Runtime decides when a system's actors, timers and background work run. A simulation supplies its own,
// which runs them one at a time in an order of its choosing.
type Runtime interface {
	// Mailbox makes the queue of an actor of this kind.
	Mailbox(kind string) actor.Mailbox
	// AfterFunc is time.AfterFunc.
	AfterFunc(delay time.Duration, run func()) *time.Timer
	// Go is group.Go.
	Go(group *sync.WaitGroup, run func())
}

// goRuntime leaves it all to Go.
type goRuntime struct{}

func (goRuntime) Mailbox(string) actor.Mailbox { return actor.Unbounded()() }

func (goRuntime) AfterFunc(delay time.Duration, run func()) *time.Timer {
	return time.AfterFunc(delay, run)
}

func (goRuntime) Go(group *sync.WaitGroup, run func()) { group.Go(run) }

// Go runs an actor's background work, as one of a group that it can wait for.
func (s *System) Go(group *sync.WaitGroup, run func()) { s.runtime.Go(group, run) }

// Later runs work that must not block, after a delay.
func (s *System) Later(delay time.Duration, run func()) { s.runtime.AfterFunc(delay, run) }
