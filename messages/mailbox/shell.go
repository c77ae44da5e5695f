package mailbox

import (
	"fmt"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/troupemq/troupe/messages"
)

// shell wraps one incarnation of an actor. It reports the actor's panic and answers the request that
// caused it. If the supervisor then resumes it instead of restarting it, the shell turns every later
// request away, which lets a mailbox drain before it stops.
type shell struct {
	system  *System
	stats   *kindStats
	inner   actor.Actor
	crashed bool
	// ending is set from Restarting or Stopping on; stopping and stopped only on the way to a stop.
	ending, stopping, stopped bool
}

// Survivor is an actor that can go on after some panics, so that they cost its other callers less than
// a restart would.
type Survivor interface {
	// Survive reports whether the actor has put itself in order after a panic on this message.
	Survive(message any) bool
}

func newShell(system *System, stats *kindStats, inner actor.Actor) *shell {
	stats.live.Add(1)
	return &shell{system: system, stats: stats, inner: inner}
}

func (s *shell) Receive(ctx actor.Context) {
	message := ctx.Message()
	switch message.(type) {
	case *actor.Restarting, *actor.Stopping, *actor.Stopped:
		s.windDown(ctx)
		return
	}
	if s.crashed {
		s.system.bounce(message, messages.Code_CODE_UNAVAILABLE, "the "+s.stats.kind+" actor is restarting")
		return
	}
	defer func() {
		if reason := recover(); reason != nil {
			s.crash(ctx, reason)
		}
	}()
	if intercept := s.system.intercept; intercept != nil {
		if message, ok := message.(proto.Message); ok {
			intercept(s.stats.kind, message)
		}
	}
	s.inner.Receive(ctx)
}

func (s *shell) crash(ctx actor.Context, reason any) {
	s.crashed = true
	s.report(ctx, reason)
	s.system.bounce(ctx.Message(), messages.Code_CODE_INTERRUPTED, "the "+s.stats.kind+" actor crashed on this request")
	if survivor, ok := s.inner.(Survivor); ok && survivor.Survive(ctx.Message()) {
		s.crashed = false
	} else if !s.ending { // Otherwise protoactor would never notice that the last child has gone.
		panic(reason)
	}
}

func (s *shell) windDown(ctx actor.Context) {
	if !s.ending {
		s.ending = true
		s.stats.live.Add(-1)
	}
	_, restarting := ctx.Message().(*actor.Restarting)
	_, s.stopped = ctx.Message().(*actor.Stopped)
	s.stopping = !restarting
	s.cleanUp(ctx)
}

// cleanUp swallows a panic, which at this point would leave the actor registered for ever.
func (s *shell) cleanUp(ctx actor.Context) {
	defer func() {
		if reason := recover(); reason != nil {
			s.report(ctx, reason)
		}
	}()
	s.inner.Receive(ctx)
}

func (s *shell) report(ctx actor.Context, reason any) {
	s.stats.crashed(fmt.Sprint(reason))
	s.system.Log.Error("actor crashed", "kind", s.stats.kind, "actor", ctx.Self().GetId(),
		"message", fmt.Sprintf("%T", ctx.Message()), "reason", reason, "stack", string(debug.Stack()))
}

// HandleFailure supervises the actor's children.
func (s *shell) HandleFailure(system *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID,
	restarts *actor.RestartStatistics, reason, message any,
) {
	strategy, ok := s.inner.(actor.SupervisorStrategy)
	if !ok {
		strategy = s.system.strategy
	}
	strategy.HandleFailure(system, supervisor, child, restarts, reason, message)
}
