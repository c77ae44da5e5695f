package simulation

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/kinds"
)

// changes says what a seed does, beside its faults, that once cost messages their order, their delivery or their time.
type changes struct {
	// resizes, filters and repeats all concern the ledger, which its group leases unless it is shared.
	resizes, filters, repeats bool
	shared                    bool
	wrongClocks               bool

	// These bring back old faults, to show that the checks catch them.
	atAnyLevel, hidesOrder, hidesClocks, hidesJumps bool
}

func newChanges(s *scheduler) changes {
	return changes{resizes: s.chance(0.4), filters: s.chance(0.4), repeats: s.chance(0.4), shared: s.chance(0.5), wrongClocks: s.chance(0.4)}
}

func (c changes) useLedger() bool { return c.resizes || c.filters || c.repeats }

func (c *client) startChanges() {
	planned := c.plan.changes
	if planned.wrongClocks {
		c.startClient("clocks", (*client).spoilClocks)
	}
	if !planned.useLedger() {
		return
	}
	c.startClient("deployer", (*client).deploy)
	c.startProducer("bookkeeper", (*client).keepBooks)
	if planned.resizes {
		c.startClient("resizer", (*client).resize)
	}
	if planned.repeats {
		c.startProducer("payer", (*client).pay)
		c.startProducer("crowd", (*client).crowd)
	}
}

// startProducer keeps the run from ending before the script has.
func (w *world) startProducer(name string, script func(*client)) {
	w.producing++
	w.startClient(name, func(c *client) {
		script(c)
		w.producing--
	})
}

// upgraded reports whether the promises of the latest level hold yet.
func (w *world) upgraded() bool {
	return w.plan.changes.atAnyLevel || w.level == messages.LatestLevel
}

// awaitUpgrade returns false if the faults end first.
func (c *client) awaitUpgrade() bool {
	for !c.upgraded() && c.now < faultsEnd {
		c.pause(50 * time.Millisecond)
	}
	return c.now < faultsEnd
}

// observeChanges follows the log as its entries are first applied.
func (p *process) observeChanges(b *box, message any) {
	p.misleading = p.misleading || p.wrongBy != 0 && p.soleVoter
	if envelope, ok := message.(*messages.RaftMessage); ok && p.plan.changes.hidesClocks {
		envelope.ClockMs = 0
	}
	if b.kind != kinds.Applier {
		return
	}
	for _, command := range p.newCommands(message) {
		switch kind := command.Kind.(type) {
		case *messages.Command_RequireLevel:
			p.level = messages.Level(kind.RequireLevel)
			p.counts["upgrades"]++
		case *messages.Command_BeginGeneration:
			p.counts["resizes"]++
		case *messages.Command_ClockStep:
			p.counts["clock steps"]++
		default:
			p.auditors.follow(command, p.now)
		}
	}
}

func (w *world) newCommands(message any) (all []*messages.Command) {
	committed, _ := message.(*raftpb.Message)
	for _, entry := range committed.GetEntries() {
		if _, applied := w.entries[entry.GetIndex()]; applied || entry.GetType() != raftpb.EntryNormal {
			continue
		}
		var commands messages.Commands
		batch, _, err := messages.OpenBatch(entry.Data)
		if err == nil {
			err = commands.UnmarshalVT(batch.GetCommands())
		}
		if err != nil {
			w.violate("entry %d cannot be decoded: %v", entry.GetIndex(), err)
		}
		if batch.GetTimeMs() != 0 {
			w.logMisled = time.Since(time.UnixMilli(batch.TimeMs)).Abs() > day/2
		}
		all = append(all, commands.Commands...)
	}
	return all
}
