package cluster_test

import (
	"testing"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cluster/clustertest"
	"github.com/troupemq/troupe/messages"
)

func TestOldMasterRefusesSendsWhileItsSuccessorIsDown(t *testing.T) {
	t.Parallel()
	c := clustertest.StartCluster(t, 3, logged(t), func(c *cluster.Config) { c.Voters, c.Learners = 1, 2 })
	master, others := split(t, c)
	old, slave, witness := connect(t, master.Addr()), connect(t, others[0].Addr()), connect(t, others[1].Addr())
	old.create("t", 1)
	awaitLayout(t, master)
	epoch := func(w *wire) uint64 { return w.status().Layout.Brokers[0].Epoch }
	first := epoch(old)

	c.Faults.Isolate(master.Config.PeerListen)
	promote := clusterRequest(&messages.ClusterRequest{Kind: &messages.ClusterRequest_Promote{Promote: &messages.Promote{Node: others[0].Config.NodeName}}})
	eventually(t, "the slave is promoted", func() bool { return slave.try(promote).Failure == nil })
	eventually(t, "the witness hears of it", func() bool { return epoch(witness) > first })
	c.Faults.Isolate(others[0].Config.PeerListen)
	others[0].Stop()
	c.Faults.Heal()
	eventually(t, "the old master hears of it", func() bool { return epoch(old) > first })
	old.refused(send("t", record("t", "in vain")), messages.Code_CODE_NO_LEADER)
}
