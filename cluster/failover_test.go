package cluster_test

import (
	"testing"

	"github.com/troupemq/troupe/cluster/clustertest"
	"github.com/troupemq/troupe/messages"
)

// After a failover, a reader can know of messages that the leader has yet to apply.
func TestReaderAheadOfTheLeaderIsNotSentBack(t *testing.T) {
	t.Parallel()
	w := connect(t, clustertest.Start(t).Addr())
	w.create("t", 1)
	epoch := w.ask(pull(&messages.Pull{Topic: "t"})).GetPulled().Epoch
	ahead := w.post(pull(&messages.Pull{Topic: "t", Offset: 1, Epoch: epoch}))
	w.post(send("t", record("t", "read before"), record("t", "next")))
	expectBodies(t, w.await(ahead), "next")

	if pulled := w.ask(pull(&messages.Pull{Topic: "t", Offset: 9, Epoch: epoch})).GetPulled(); !pulled.Moved || pulled.NextOffset != 2 {
		t.Errorf("a pull that stays beyond the end got %v", pulled)
	}
}

// A node that was paused passes on a member's old heartbeats, and then the news that their connection has closed.
func TestMemberOutlivesAConnectionThatItHasLeft(t *testing.T) {
	t.Parallel()
	address := clustertest.Start(t).Addr()
	beat := func(w *wire, member string) *messages.GroupView {
		heartbeat := &messages.Heartbeat{Group: "g", Member: &messages.Member{Id: member}}
		return w.ask(&messages.Request{Body: &messages.Request_Heartbeat{Heartbeat: heartbeat}}).GetView()
	}
	has := func(view *messages.GroupView, id string) (found bool) {
		for _, member := range view.Members {
			found = found || member.Id == id
		}
		return found
	}
	current, old := connect(t, address), connect(t, address)
	beat(old, "witness")
	beat(current, "moved")
	beat(old, "moved")
	check(t, old.conn.Close())
	eventually(t, "the close is acted on", func() bool { return !has(beat(current, "observer"), "witness") })
	if !has(beat(current, "observer"), "moved") {
		t.Error("the member was removed, though its other connection is open")
	}
}
