package mailbox

import (
	"log/slog"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/uber-go/tally/v4"
	"google.golang.org/protobuf/proto"

	"github.com/troupemq/troupe/messages"
)

// Options configures a System. The zero value is silent and injects nothing.
type Options struct {
	Logger  *slog.Logger
	Metrics tally.Scope
	// Address is how other nodes name this system in PIDs.
	Address string
	// Backoff spaces the restarts of a failing actor; the zero value means DefaultBackoff.
	Backoff Backoff
	// Intercept runs in the actor before each protobuf message. Fault experiments panic or stall in it.
	Intercept func(kind string, message proto.Message)
	// Runtime is for simulations.
	Runtime Runtime
}

// System is a protoactor system whose actors are supervised, counted and answer even when they crash.
type System struct {
	*actor.ActorSystem
	Log     *slog.Logger
	Metrics tally.Scope
	Backoff Backoff

	intercept  func(kind string, message proto.Message)
	runtime    Runtime
	dispatcher *dispatcher
	strategy   *restartStrategy

	mu    sync.Mutex
	kinds map[string]*kindStats
}

// NewSystem starts an empty system.
func NewSystem(options Options) *System {
	s := &System{
		Log: options.Logger, Metrics: options.Metrics, Backoff: options.Backoff,
		intercept: options.Intercept, runtime: options.Runtime, dispatcher: newDispatcher(), kinds: map[string]*kindStats{},
	}
	if s.Log == nil {
		s.Log = slog.New(slog.DiscardHandler)
	}
	if s.Metrics == nil {
		s.Metrics = tally.NoopScope
	}
	if s.Backoff == (Backoff{}) {
		s.Backoff = DefaultBackoff
	}
	if s.runtime == nil {
		s.runtime = goRuntime{}
	}
	s.strategy = &restartStrategy{backoff: s.Backoff, runtime: s.runtime}
	// protoactor logs panics without a stack and dead letters with their payloads; the shell logs instead.
	s.ActorSystem = actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleCount(0),
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	shrinkRegistry(s.ActorSystem)
	if options.Address != "" {
		s.ProcessRegistry.Address = options.Address
	}
	// Generated names must not repeat after a restart, or a late reply would reach a stranger.
	s.ProcessRegistry.SequenceID = uint64(time.Now().UnixNano())
	s.EventStream.Subscribe(func(event any) {
		if letter, ok := event.(*actor.DeadLetterEvent); ok {
			s.bounce(letter.Message, messages.Code_CODE_UNAVAILABLE, "the actor for this request has stopped")
		}
	})
	return s
}

// Props describes an actor of a kind, such as "MessageQueue". A child of it that panics is restarted
// with the system's backoff, unless the actor is itself an actor.SupervisorStrategy.
func (s *System) Props(kind string, produce func() actor.Actor) *actor.Props {
	stats := s.statsOf(kind)
	return actor.PropsFromProducer(
		func() actor.Actor { return newShell(s, stats, produce()) },
		actor.WithDispatcher(s.dispatcher),
		actor.WithMailbox(func() actor.Mailbox { return &box{Mailbox: s.runtime.Mailbox(kind), stats: stats} }),
	)
}

// Guarded returns props for an actor without a parent, which the system itself restarts.
func (s *System) Guarded(props *actor.Props) *actor.Props {
	return props.Configure(actor.WithGuardian(s.strategy))
}

// Spawn starts an actor that has no parent.
func (s *System) Spawn(kind string, produce func() actor.Actor) *actor.PID {
	return s.Root.SpawnPrefix(s.Guarded(s.Props(kind, produce)), kind)
}

// Send puts a message in an actor's mailbox.
func (s *System) Send(to *actor.PID, message proto.Message) { s.Root.Send(to, message) }

// After sends a message later. It also arrives if the actor has restarted in between.
func (s *System) After(delay time.Duration, to *actor.PID, message proto.Message) *time.Timer {
	return s.runtime.AfterFunc(delay, func() { s.Send(to, message) })
}

// Drain lets the actors finish what is in their mailboxes, and returns once they and their children
// have stopped. It must not be called from an actor.
func (s *System) Drain(pids ...*actor.PID) {
	var stopped sync.WaitGroup
	for _, pid := range pids {
		stopped.Add(1)
		s.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
			switch ctx.Message().(type) {
			case *actor.Started:
				ctx.Watch(pid)
				ctx.Poison(pid)
			case *actor.Terminated:
				ctx.Stop(ctx.Self())
			case *actor.Stopped:
				stopped.Done()
			}
		}))
	}
	stopped.Wait()
}

// Close ends the system's goroutines. Drain its actors first.
func (s *System) Close() {
	s.dispatcher.pool.close()
	s.Shutdown()
}
