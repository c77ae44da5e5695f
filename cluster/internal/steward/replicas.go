package steward

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupemq/troupe/actors"
	"github.com/troupemq/troupe/actors/identity"
	"github.com/troupemq/troupe/actors/layout"
	"github.com/troupemq/troupe/actors/offline"
	"github.com/troupemq/troupe/cluster/view"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store"
)

// keepReplica makes, replaces or deletes this node's replica of a broker group as the layout asks.
func (s *steward) keepReplica(broker uint32, seen *view.View) error {
	wanted, leader, replica := seen.Wanted(broker), seen.Leader(broker).Replica, s.replicas.Get(broker)
	if s.member.Stopping() {
		return nil
	}
	if replica == nil {
		switch {
		case wanted.Founder == s.member.Identity().Id:
			return s.createReplica(broker, func(config actors.Config) error { return offline.FoundIn(config, wanted.Epoch) })
		case layout.Holds(wanted, s.member.Name()) && leader != nil:
			return s.createReplica(broker, func(config actors.Config) error { return offline.Join(config, leader.Epoch) })
		case s.member.Alone() && wanted.Founder == 0:
			return s.missing(broker)
		case layout.Holds(wanted, s.member.Name()) && store.IsStore(s.dir.ReplicaPath(broker)):
			return fmt.Errorf("the replica in %s has lost both its %q file and the spare, and has no leader to be refilled from", s.dir.ReplicaPath(broker), identity.ReplicaFile)
		}
		return nil
	}
	if settled, err := s.settleCopies(replica, seen); settled {
		return err
	}
	switch own := replica.Report(); {
	case own.Epoch < seen.Epoch(broker) && own.Failure == "" && leader.GetServing():
		return s.makeWay(own, leader)
	case seen.HolderOf(leader, own.Id, s.member.Name()) != "":
		return s.giveUp(broker, "it is a copy of the one on node "+seen.HolderOf(leader, own.Id, s.member.Name()))
	case own.Damaged && (replica.BeyondRepair() || own.Epoch < seen.Epoch(broker)) && ledWithout(leader, own.Id):
		return s.giveUp(broker, "it is damaged")
	case own.Damaged && s.member.Alone():
		return replica.Failure()
	case seen.MovedFrom(s.member.Name(), own):
		s.system.Log.Info("deleting a replica that has moved to another node", "broker", broker)
		s.replicas.Stop(broker)
		return s.dir.Remove(broker)
	}
	return nil
}

// ledWithout reports whether a broker group has a sound leader and a majority even without one replica.
func ledWithout(leader *messages.ReplicaReport, id uint64) bool {
	if !leader.GetServing() || leader.Id == id || leader.Damaged {
		return false
	}
	others := slices.DeleteFunc(slices.Clone(leader.InStep), func(other uint64) bool { return other == id || !leader.Membership.Member(other).GetVoter() })
	return 1+len(others) > leader.Membership.Voters()/2
}

func (s *steward) createReplica(broker uint32, create func(actors.Config) error) error {
	if _, err := s.dir.SetAside(broker); err != nil {
		return err
	}
	if err := create(s.replicas.Config(broker)); err != nil {
		return fmt.Errorf("make a replica of broker group %d: %w", broker, err)
	}
	return s.replicas.Start(broker)
}

// makeWay gives up a replica of an earlier epoch, once the leader has heard of it and said what their logs share.
func (s *steward) makeWay(own, leader *messages.ReplicaReport) error {
	const why = "another replica has been promoted"
	switch {
	case own.AppliedTerm == 0 || leader.AppliedTerm == 0:
		return s.giveUp(own.Broker, why)
	case len(leader.Terms) > 0 && outbid(own, leader):
		return s.strand(leader, why)
	}
	return nil
}

// giveUp makes way for a new replica, which the leader will fill.
func (s *steward) giveUp(broker uint32, why string) error {
	s.replicas.Stop(broker)
	return s.setAside(broker, why)
}

func (s *steward) setAside(broker uint32, why string) error {
	aside, err := s.dir.SetAside(broker)
	s.system.Log.Warn("giving up a replica, because "+why, "broker", broker, "kept_in", aside)
	return err
}

func (s *steward) promote(promote *messages.Promote) error {
	seen, replica := s.member.View(), s.replicas.Get(promote.Broker)
	if !replica.Running() {
		return fmt.Errorf("node %q has no working replica of broker group %d", s.member.Name(), promote.Broker)
	}
	if leader := seen.Leader(promote.Broker); leader.Node != nil {
		return fmt.Errorf("broker group %d is led by node %q; move its leader instead, which loses nothing", promote.Broker, leader.Node.Name)
	}
	if own := replica.Report(); own.Membership.Member(own.Id) == nil || own.Epoch < seen.Epoch(promote.Broker) {
		return fmt.Errorf("the replica of broker group %d on node %q has not been filled from the group's last leader", promote.Broker, s.member.Name())
	}
	if promote.Region != "" {
		return s.promoteRegion(promote, seen)
	}
	s.system.Log.Warn("promoting a replica by force", "broker", promote.Broker)
	reign, wanted := seen.Reign(), seen.Catalog.GetLayout()
	if wanted.IsStandby(messages.Find(wanted.GetNodes(), s.member.Name())) { // Its region's promotion would pass over a group that has a leader.
		reign = layout.ReignAbove(seen.Epoch(promote.Broker), reign)
	}
	return s.takeOver(promote.Broker, reign)
}

func (s *steward) takeOver(broker uint32, reign uint64) error {
	s.replicas.Stop(broker)
	return errors.Join(offline.Promote(s.replicas.Config(broker), reign), s.replicas.Start(broker))
}
