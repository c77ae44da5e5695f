package steward

import (
	"errors"

	"github.com/troupemq/troupe/actors/layout"
	"github.com/troupemq/troupe/actors/offline"
	"github.com/troupemq/troupe/cluster/view"
	"github.com/troupemq/troupe/messages"
)

// promoteRegion promotes a broker group into the reign that is to begin, which the first group does last. The others'
// logs end at different moments, so some may know of topics, users or settings that its own lacks. It takes the latest
// catalog that any has before it decides anything, since its next version would pass for a later one.
func (s *steward) promoteRegion(promote *messages.Promote, seen *view.View) error {
	wanted, reign := seen.Catalog.GetLayout(), layout.ReignAbove(seen.Epoch(promote.Broker), seen.Reign())
	if messages.Find(wanted.GetNodes(), s.member.Name()).GetRegion() != promote.Region {
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "a region is promoted on its own nodes")
	}
	if err := layout.PromoteRegion(wanted.CloneVT(), promote.Region, nil); err != nil { // Nothing has been touched yet.
		return err
	}
	if seen.Catalog.Version < promote.CatalogVersion {
		return messages.Fail(messages.Code_CODE_UNAVAILABLE, "node %q has yet to be sent the region's latest catalog", s.member.Name())
	}
	s.system.Log.Warn("promoting a region by force", "region", promote.Region, "broker", promote.Broker)
	if promote.Broker != 0 {
		return s.takeOver(promote.Broker, reign)
	}
	var promoted []*messages.Led
	for broker := range uint32(len(wanted.Brokers)) {
		if leader := seen.Leader(broker); leader.Node != nil {
			promoted = append(promoted, &messages.Led{Broker: broker, Node: leader.Node.Name, Epoch: leader.Replica.Epoch})
		}
	}
	s.replicas.Stop(0)
	err := offline.PromoteWithCatalog(s.replicas.Config(0), reign, seen.Catalog, func(next *messages.Layout, epoch uint64) error {
		return layout.PromoteRegion(next, promote.Region, append(promoted, &messages.Led{Node: s.member.Name(), Epoch: epoch}))
	})
	return errors.Join(err, s.replicas.Start(0))
}

// strandAbandoned gives up the replicas of broker groups that only a deposed region has known. No leader will ever ask for that.
func (s *steward) strandAbandoned(seen *view.View) {
	for broker, replica := range s.replicas.All() {
		if seen.Abandoned(replica.Report()) {
			s.note(broker, s.strand(&messages.ReplicaReport{Broker: broker}, "the promoted region never had its broker group"))
		}
	}
}
