package cluster_test

import (
	"testing"

	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cluster/clustertest"
	"github.com/troupemq/troupe/messages"
)

func TestFollowersServePullsUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	for disabled, want := range map[bool]int{false: 3, true: 1} {
		nodes := clustertest.StartCluster(t, 3, func(c *cluster.Config) { c.DisableFollowerReads = disabled })
		c, w := dial(t, nodes.Addr()), connect(t, nodes.Brokers[0].Addr())
		w.create("t", 1)
		w.ask(send("t", record("t", "one")))
		counted := map[string]uint64{}
		// A round is repeated if an election or a lagging follower disturbs it.
		eventually(t, "the expected number of nodes serve", func() bool {
			for _, broker := range nodes.Brokers {
				expectBodies(t, connect(t, broker.Addr()).ask(pull(&messages.Pull{Topic: "t", WaitMs: 30_000})), "one")
			}
			serving, delivered := map[string]bool{}, uint64(0)
			eventually(t, "the pulls are reported", func() bool {
				status, err := admin.New(c).Cluster(t.Context())
				check(t, err)
				for _, node := range status.Nodes {
					if node.Delivered > counted[node.Name] {
						delivered += node.Delivered - counted[node.Name]
						serving[node.Name], counted[node.Name] = true, node.Delivered
					}
				}
				return delivered >= 3
			})
			return len(serving) == want
		})
	}
}
