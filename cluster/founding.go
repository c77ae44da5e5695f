package cluster

import (
	"fmt"
	"slices"

	"github.com/troupemq/troupe/actors"
	"github.com/troupemq/troupe/actors/layout"
	"github.com/troupemq/troupe/messages"
)

// found starts a cluster if it falls to this node to. Otherwise the node waits to be sent a catalog.
func (s *steward) found(seen *view) error {
	if s.identity.Load().Layout != nil {
		if s.alone() && s.replica(0) == nil {
			return s.missing(0)
		}
		return nil
	}
	nodes, founder := s.founders(seen)
	if s.replica(0) == nil {
		if !founder {
			return nil
		}
		return s.createReplica(0, actors.Found)
	}
	if own := s.replica(0).Report(); !own.Serving || own.CatalogVersion != 0 {
		return s.replica(0).Failure()
	}
	c := &s.config
	first, err := layout.First(&messages.Layout{ClusterName: c.ClusterName, Voters: uint32(c.Voters), Learners: uint32(c.Learners)}, nodes, c.BrokerName, c.BrokerGroups)
	if err == nil {
		s.ask(errand{0, "found"}, 0, &messages.Internal{Kind: &messages.Internal_Found{Found: first}})
	}
	return err
}

// founders returns this node and its empty peers, and whether it is to found their cluster. That takes
// hearing from every peer: one that is silent may hold the cluster that this node has been wiped from.
func (s *steward) founders(seen *view) (nodes []*messages.NodeLayout, founder bool) {
	own := nodeLayout(s.report())
	nodes, founder = append(nodes, own), len(s.config.Peers) == 0 || slices.Contains(s.config.Peers, own.PeerAddress)
	empty := map[string]*messages.NodeReport{}
	for _, status := range seen.nodes {
		if report := status.Report; status.Alive && report.ClusterId == 0 && len(report.Replicas) == 0 {
			empty[report.PeerAddress] = report
		}
	}
	for _, address := range s.config.Peers {
		switch peer := empty[address]; {
		case address == own.PeerAddress:
		case peer == nil:
			founder = false
		default:
			nodes = append(nodes, nodeLayout(peer))
			founder = founder && (peer.NameServerOnly || own.PeerAddress < address)
		}
	}
	return nodes, founder && !own.Drained
}

func (s *steward) missing(broker uint32) error {
	return fmt.Errorf("the replica in %s is missing or has lost its %q file, and no other node has a copy", s.dir.replicaPath(broker), actors.IdentityFile)
}
