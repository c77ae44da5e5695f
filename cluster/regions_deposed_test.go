package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cluster/clustertest"
)

// twoRegions has one node in the standby region, and an operator in each region.
type twoRegions struct {
	*clustertest.Cluster
	t             *testing.T
	east          []*clustertest.Broker
	west          *clustertest.Broker
	old, promoted *admin.Client
}

func startTwoRegions(t *testing.T, eastNodes int, options ...func(*cluster.Config)) *twoRegions {
	places := at(append(slices.Repeat([]string{"east"}, eastNodes), "west")...)
	c := clustertest.StartCluster(t, eastNodes+1, append(options, logged(t), faultyDisk, places)...)
	r := &twoRegions{Cluster: c, t: t, east: c.Brokers[:eastNodes], west: c.Brokers[eastNodes]}
	r.old, r.promoted = operator(t, r.east[0]), operator(t, r.west)
	return r
}

func (r *twoRegions) keepStandby() {
	settled(r.t, r.old)(r.old.SetStandby(r.t.Context(), "west"))
}

func (r *twoRegions) cutOff() { r.Faults.Partition(peersOf(r.east...), peersOf(r.west)) }

func (r *twoRegions) promoteWest() admin.RegionPromotion {
	r.t.Helper()
	seen := awaitSeen(r.t, r.promoted, "the standby has lost the active region", func(seen admin.Cluster) bool {
		return !slices.ContainsFunc(seen.Nodes, func(node admin.Node) bool { return node.Region == "east" && node.Alive })
	})
	plan, err := seen.PlanRegionPromotion("west")
	check(r.t, err)
	settled(r.t, r.promoted)(r.promoted.PromoteRegion(r.t.Context(), plan))
	return plan
}

// reunite returns once the west leads every broker group, and the east has a new replica of each.
func (r *twoRegions) reunite() {
	r.t.Helper()
	r.Faults.Heal()
	awaitSeen(r.t, r.promoted, "the old region is the standby", func(seen admin.Cluster) bool {
		return len(seen.Pending()) == 0 && len(seen.Standby.Missing) == 0 &&
			!slices.ContainsFunc(seen.Groups, func(group admin.BrokerGroup) bool { return group.Leader != r.west.Config.NodeName })
	})
}

// promoteGroup promotes one broker group on a node, once it has lost its majority.
func promoteGroup(t *testing.T, c *admin.Client, number int, node string) (admin.ClusterChange, error) {
	t.Helper()
	var plan admin.Promotion
	awaitSeen(t, c, "the broker group has no majority", func(seen admin.Cluster) bool {
		var err error
		plan, err = seen.Groups[number].PlanPromotion(node)
		return err == nil
	})
	return c.Promote(t.Context(), plan)
}

func TestLaterPromotionInADeposedRegionDeposesNobody(t *testing.T) {
	t.Parallel()
	r := startTwoRegions(t, 2, groups(3), replicas(2, 0))
	r.keepStandby()
	r.cutOff()
	r.east[1].Stop()
	_, err := promoteGroup(t, r.promoted, 2, r.west.Config.NodeName) // The region's promotion leaves this one as it is.
	check(t, err)
	awaitSeen(t, r.promoted, "the promoted replica serves", func(seen admin.Cluster) bool { return seen.Groups[2].Serving })
	r.promoteWest()
	before, err := r.promoted.Cluster(t.Context())
	check(t, err)

	for number, group := range before.Groups {
		if late := settled(t, r.old)(promoteGroup(t, r.old, number, "node-1")).Groups[number].Epoch; late >= group.Epoch {
			t.Fatalf("in the old region %s has reached epoch %d, against %d", group.Name, late, group.Epoch)
		}
	}
	r.reunite()
}

// storeIn sends a message to each of these broker groups, in a topic that has a queue in all so far.
func storeIn(w *wire, topic string, brokers ...uint32) {
	placement := w.create(topic, slices.Max(brokers)+1).Placement
	for _, broker := range brokers {
		request := send(topic, record(topic, fmt.Sprint("in ", broker)))
		request.Broker, request.GetSend().Queue = broker, uint32(slices.Index(placement, broker))
		eventually(w.t, "the broker group has heard of the topic, and takes the message", func() bool { return w.try(request).Failure == nil })
	}
}

func TestBrokerGroupsThatOnlyTheDeposedRegionHadAreStranded(t *testing.T) {
	t.Parallel()
	r := startTwoRegions(t, 1, replicas(1, 0))
	r.keepStandby()
	r.cutOff()
	for _, name := range []string{"reused", "unknown"} {
		settled(t, r.old)(r.old.AddBrokerGroup(t.Context(), name))
	}
	storeIn(connect(t, r.east[0].Addr()), "orders", 1, 2)
	r.promoteWest()
	settled(t, r.promoted)(r.promoted.AddBrokerGroup(t.Context(), "new"))
	r.reunite()

	seen := awaitSeen(t, r.promoted, "both are stranded", func(seen admin.Cluster) bool { return len(seen.Stranded) == 2 })
	var exported []string
	check(t, r.promoted.ExportStranded(t.Context(), seen.Stranded, func(message admin.StoredMessage) error {
		exported = append(exported, string(message.Body))
		return nil
	}))
	slices.Sort(exported)
	expectText(t, "what only the old region had", exported, "[in 1 in 2]")
}

func TestStandbyIsNotMadeWhileItsNodesAreDown(t *testing.T) {
	t.Parallel()
	r := startTwoRegions(t, 1, replicas(1, 0))
	r.west.Stop()
	change, err := r.old.SetStandby(t.Context(), "west")
	check(t, err)
	waiting, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	_, err = r.old.AwaitChange(waiting, change, func(pending []string) {
		if slices.Equal(pending, []string{"west has no working replica of broker-a"}) {
			stop()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the wait ended with %v", err)
	}
	r.west.Restart()
	settled(t, r.old)(change, nil)
}

func TestRegionIsPromotedWithoutABrokerGroupThatItLacks(t *testing.T) {
	t.Parallel()
	r := startTwoRegions(t, 2, replicas(1, 0))
	r.keepStandby()
	r.Faults.Partition(peersOf(r.east[1]), peersOf(r.west))
	_, err := r.old.AddBrokerGroup(t.Context(), "late")
	check(t, err)
	awaitSeen(t, r.old, "the new broker group serves", func(seen admin.Cluster) bool {
		return len(seen.Groups) == 2 && seen.Groups[1].Serving && seen.Groups[1].Leader == "node-2"
	})
	storeIn(connect(t, r.east[0].Addr()), "orders", 1)
	names := connect(t, r.west.Addr())
	eventually(t, "the standby knows of it", func() bool { return names.route("orders").Topic != nil })
	r.cutOff()
	expectText(t, "the broker groups that are left", r.promoteWest().Left, "[late]")
	r.reunite()
	queue := slices.Index(names.route("orders").Topic.Placement, 1)
	expectText(t, "the messages in it", len(names.readQueue("orders", 1, uint32(queue))), "1")
}
