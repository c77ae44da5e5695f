package replica

import (
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/troupemq/troupe/actors/replica/lead"
	"github.com/troupemq/troupe/actors/state"
	"github.com/troupemq/troupe/messages"
)

// These methods are the shell around a leader's machine: they give it events, and carry out its effects.

func (r *replica) lead() {
	g := r.group
	g.log.Info("leading", "term", messages.Elections(r.term))
	g.metrics.elections.Inc(1)
	r.laggards = newLaggards()
	r.leadership = lead.New(r.term, lead.Setting{
		Broker: g.config.Broker, Rules: &g.config.Rules, MaxUnappliedBytes: g.config.MaxUnappliedBytes, Clock: g.clock, Now: time.Now,
		Room: g.room, Awaited: g.host.Awaited, Log: g.log, Metrics: g.metrics.leading,
		Originate: func(call *messages.Call) *messages.Call { return g.system.Originate(call, r.run.replica) },
	})
	r.run.leading.Store(true)
}

// accept takes a request that changes the state.
func (r *replica) accept(admitted *messages.Admitted) {
	if r.leadership == nil {
		r.passOn(admitted.Call)
		return
	}
	r.leadership.Accept(admitted, r.raftLog.recentBytes)
	r.act()
}

// passOn finds the real leader for a request that has had no effect here.
func (r *replica) passOn(call *messages.Call) {
	if call.Request.GetInternal() != nil {
		r.group.system.Refuse(call, messages.Fail(messages.Code_CODE_NO_LEADER, "this replica does not lead broker group %d", r.group.config.Broker))
	} else {
		r.group.host.Route(call)
	}
}

func (r *replica) answered(replies []*messages.Reply) {
	if r.leadership == nil {
		return
	}
	for _, reply := range replies {
		r.leadership.Answered(reply)
	}
	r.act()
}

// stateCopies has the state of each StateCopy that is on its way to the Replica, which a message cannot hold.
type stateCopies struct{ byMessage sync.Map }

type restoredState struct {
	state *state.State
	err   error
}

func (c *stateCopies) put(message *messages.StateCopy, restored restoredState) {
	c.byMessage.Store(message, restored)
}

// take finds nothing for a copy that was made before the replica was reopened.
func (c *stateCopies) take(message *messages.StateCopy) (restored restoredState, found bool) {
	kept, _ := c.byMessage.LoadAndDelete(message)
	restored, found = kept.(restoredState)
	return restored, found
}

// resume starts sequencing from a copy of the applied state.
func (r *replica) resume(ctx actor.Context, copied *messages.StateCopy) {
	g, l := r.group, r.leadership
	restored, found := r.run.copies.take(copied)
	if !found || l == nil || copied.Term != l.Term() {
		return
	}
	must(restored.err)
	ahead := restored.state
	ahead.Marks = r.run.marks.Ahead()
	first := !l.Serving()
	if behind := g.clock.Now().Sub(time.UnixMilli(ahead.TimeMs)); first && behind < -messages.ClockTolerance {
		r.noteJump(behind)
	}
	policy := r.flushPolicy()
	if changed := l.Copied(ahead, copied.EndPosition, policy.Deferred); changed {
		r.act()
		r.drainReady(ctx) // What the log says of the policy is written under the old one.
		g.system.Send(r.run.flusher, policy)
	}
	if r.leadership != l {
		return
	}
	if first {
		r.run.features.Lead(ctx, ahead)
		r.publish()
		g.host.ReplicaChanged()
	}
	l.ServeHeld()
	r.act()
}

func (r *replica) flushPolicy() *messages.FlushPolicy {
	config := &r.group.config
	// Raft is unsafe if one of several voters forgets what it acknowledged.
	policy := &messages.FlushPolicy{Deferred: config.AsyncFlush && r.soleVoter(), IntervalNs: int64(config.FlushInterval)}
	if len(r.membership.Replicas) > 1 {
		policy.IntervalNs = 0 // Learners get only what is synced, so they would lag by the interval.
	}
	return policy
}

func (r *replica) stepDown(ctx actor.Context) {
	ended := r.leadership
	if ended == nil {
		return
	}
	r.leadership, r.laggards = nil, laggards{}
	r.run.leading.Store(false)
	r.group.host.Dismiss(r.group.config.Broker, true)
	for _, child := range ctx.Children() {
		ctx.Stop(child)
	}
	ended.End(r.group.running() == r.run)
	for effect := range ended.Effects {
		r.carryOut(effect)
	}
}

func (r *replica) act() {
	r.acting = true
	for effect := range r.leadership.Effects {
		r.carryOut(effect)
	}
	r.acting = false
}

func (r *replica) carryOut(effect *lead.Effect) {
	system := r.group.system
	// Raft drops a proposal only if the replica has just been deposed, which its next Ready shows.
	switch effect.Kind {
	case lead.Propose:
		if r.raft.Propose(effect.Data) == nil {
			r.group.metrics.entries.Inc(1)
		}
		recycleProposal(effect.Data)
	case lead.ChangeMembership:
		_ = r.raft.ProposeConfChange(effect.Message.(*raftpb.ConfChangeV2))
	case lead.Confirm:
		r.raft.ReadIndex(effect.Data)
	case lead.HandOver:
		r.raft.TransferLeader(effect.Successor)
	case lead.TellApplier:
		system.Send(r.run.applier, effect.Message)
	case lead.Tell:
		system.Send(effect.To, effect.Message)
	case lead.Route:
		r.group.host.Route(effect.Message.(*messages.Call))
	case lead.PassOn:
		r.passOn(effect.Message.(*messages.Call))
	}
}

// Survive keeps a request that always crashes the sequencer from restarting the replica each time it is repeated.
func (r *replica) Survive(message any) bool {
	_, request := message.(*messages.Call)
	_, admitted := message.(*messages.Admitted)
	if r.leadership == nil {
		return request || admitted
	}
	if r.acting || !r.leadership.Crashed(request || admitted) {
		return false
	}
	r.act()
	r.group.system.Send(r.run.replica, &messages.Turn{})
	return true
}
