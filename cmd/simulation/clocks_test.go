package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/troupemq/troupe/actors/layout"
	"github.com/troupemq/troupe/cmd/chaos/history"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/kinds"
)

const day = 24 * time.Hour

// spoilClocks sets one clock at a time off by days. Only a sole voter is allowed to believe its own, unless the log still has
// the last wrong time, by which two voters decide between theirs.
func (c *client) spoilClocks() {
	if !c.awaitUpgrade() {
		return
	}
	c.pause(c.upTo(2 * time.Second))
	for ; c.now < faultsEnd; c.pause(c.upTo(2 * time.Second)) {
		n := pick(c.scheduler, c.leader(), c.leader(), pick(c.scheduler, c.nodes...))
		fault := history.Fault{Kind: "wrong clock", Target: n.name(), Span: history.Span{Begin: c.now}}
		size := day + c.upTo(40*day)
		n.wrongBy, n.misleading = pick(c.scheduler, size, -size), n.soleVoter || c.logMisled
		c.note("FAULT %s of %s by %v", fault.Kind, n.name(), n.wrongBy)
		c.pause(min(c.upTo(pick(c.scheduler, 100*time.Millisecond, 4*time.Second)), faultsEnd-c.now))
		fault.Skew = maxPacketDelay // Another voter's time is as old as the word of it.
		if n.misleading {
			fault.Skew = n.wrongBy
		}
		fault.End, n.wrongBy = c.now, 0
		c.note("the clock of %s is right again", n.name())
		c.history.Faults = append(c.history.Faults, fault)
		c.counts[fault.Kind]++
	}
}

// nextStep is the planner's, unless the leader has a wrong clock and somebody to hand over to.
func (w *world) nextStep(own *messages.ReplicaReport, peers map[string]layout.Peer) *messages.Internal {
	for name, peer := range peers {
		if slices.Contains(own.ClocksOff, peer.Replica) {
			peers[name] = layout.Peer{Replica: peer.Replica}
		}
	}
	if successor := layout.Successor(w.wanted, own, peers); successor != 0 && slices.Contains(own.ClocksOff, own.Id) {
		w.counts["clock hand-overs"]++
		return &messages.Internal{Kind: &messages.Internal_Transfer{Transfer: successor}}
	}
	return layout.Step(w.wanted, own, peers)
}

// clockScenario runs a script at the latest level, with frequent sweeps and no other fault.
func clockScenario(t *testing.T, voters int, script func(c *client)) {
	t.Helper()
	result := run(t, 1, nil, func(w *world) {
		w.plan.ambushes, w.plan.upgradeAt, w.plan.config.Retention.Interval = 0, 0, 100*time.Millisecond
		w.begin(voters, voters)
		w.startClient("script", func(c *client) {
			c.createTopics()
			for !c.upgraded() || !c.settled() {
				c.pause(100 * time.Millisecond)
			}
			c.pause(time.Second)
			script(c)
			w.over = true
		})
	})
	for _, violation := range result.violations {
		t.Error(violation)
	}
}

func (c *client) storeJob(properties messages.Properties) {
	c.insist(sendRequest(&messages.Send{Topic: jobs}, "", properties))
}

func (c *client) storedJobs() []messages.Record {
	return slices.Collect(messages.Records(c.insist(pullRequest(history.Queue{Topic: jobs}, 0, 0, 100, 0)).Records))
}

func TestSoleVotersWrongClockDeletesNothing(t *testing.T) {
	for name, offsets := range map[string][]time.Duration{
		"ahead":            {30 * day},
		"ahead and worse":  {10 * day, 30 * day, 0},
		"behind twice":     {-30 * day, 0, -10 * day, 0},
		"mended in part":   {-30 * day, -5 * day, 0},
		"all but mended":   {-30 * day, -10 * time.Second},
		"behind and worse": {-10 * day, -30 * day, -10 * day, 0},
	} {
		t.Run(name, func(t *testing.T) {
			clockScenario(t, 1, func(c *client) {
				c.storeJob(nil)
				for _, wrongBy := range offsets {
					c.nodes[0].wrongBy = wrongBy
					c.storeJob(nil)
					c.pause(time.Second)
				}
				if kept := len(c.storedJobs()); kept != 1+len(offsets) {
					c.violate("%d messages are left", kept)
				}
			})
		})
	}
}

func TestWrongClockOfTwoIsOverruled(t *testing.T) {
	for _, wrongBy := range []time.Duration{30 * day, -30 * day} {
		for _, wrong := range []int{0, 1} {
			clockScenario(t, 2, func(c *client) {
				c.nodes[wrong].wrongBy = wrongBy
				c.storeJob(nil)
				c.storeJob(messages.Properties{}.Append(messages.PropertyDelayMs, "1000"))
				c.storeJob(messages.Properties{}.Append(messages.PropertyDelaySeconds, "60"))
				c.pause(6 * time.Second)
				stored := c.storedJobs()
				misdated := slices.ContainsFunc(stored, func(r messages.Record) bool { return time.Since(time.UnixMilli(r.StoreMs())).Abs() > time.Minute })
				if len(stored) != 2 || misdated {
					c.violate("with the clock of %s off by %v, %d messages are stored; misdated: %t", c.nodes[wrong].name(), wrongBy, len(stored), misdated)
				}
			})
		}
	}
}

func TestWaitOutlastsAJumpBetweenAdmissionAndTheLog(t *testing.T) {
	for _, wrongBy := range []time.Duration{30 * day, -30 * day} {
		clockScenario(t, 1, func(c *client) {
			n := c.nodes[0]
			n.machine.process.stalled[kinds.Replica] = c.now + 100*time.Millisecond
			c.after(50*time.Millisecond, func() { n.wrongBy = wrongBy })
			c.storeJob(messages.Properties{}.Append(messages.PropertyDelayMs, "3000"))
			n.wrongBy = 0
			for _, due := range []int{0, 1} {
				c.pause(2500 * time.Millisecond)
				if stored := len(c.storedJobs()); stored != due {
					c.violate("after a jump by %v, %d messages are stored when %d are due", wrongBy, stored, due)
				}
			}
		})
	}
}
