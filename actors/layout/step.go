package layout

import (
	"slices"

	"github.com/troupemq/troupe/messages"
)

// Peer is what a live node has reported of its replica of one broker group.
type Peer struct {
	Replica uint64
	// Able replicas can take over from a leader that has to go. Steady ones have also been up for a while,
	// and are worth moving a working leader to.
	Able, Steady bool
}

// Step returns the leader's next move towards the wanted layout: a change of one member, a transfer of
// leadership, or nil. Peers has the live nodes that hold a replica of the leader's epoch, by name.
func Step(wanted *messages.BrokerLayout, leader *messages.ReplicaReport, peers map[string]Peer) *messages.Internal {
	p := planner{wanted: wanted, leader: leader, peers: peers}
	for _, move := range []func() *messages.Internal{p.dropWiped, p.add, p.promote, p.handOver, p.retire} {
		if step := move(); step != nil {
			return step
		}
	}
	return nil
}

// Successor returns the Raft ID of the best replica for a leader to hand over to, or zero.
func Successor(wanted *messages.BrokerLayout, leader *messages.ReplicaReport, peers map[string]Peer) uint64 {
	p := planner{wanted: wanted, leader: leader, peers: peers}
	for _, node := range wanted.GetVoters() {
		if member := p.on(node); p.canLead(member) {
			return member.Id
		}
	}
	return 0
}

type planner struct {
	wanted *messages.BrokerLayout
	leader *messages.ReplicaReport
	peers  map[string]Peer
}

func (p planner) on(node string) *messages.ReplicaMember {
	for _, member := range p.leader.Membership.Replicas {
		if member.Node == node {
			return member
		}
	}
	return nil
}

func (p planner) inStep(member *messages.ReplicaMember) bool {
	return member.Id == p.leader.Id || slices.Contains(p.leader.InStep, member.Id)
}

func (p planner) canLead(member *messages.ReplicaMember) bool {
	return member.GetVoter() && member.Id != p.leader.Id && p.inStep(member) && p.peers[member.Node].Able
}

// change replaces the member with this ID, or removes it given nil. It refuses to leave the group without
// a majority in step.
func (p planner) change(id uint64, member *messages.ReplicaMember) *messages.Internal {
	next := p.leader.Membership.CloneVT()
	next.Replicas = slices.DeleteFunc(next.Replicas, func(old *messages.ReplicaMember) bool { return old.Id == id })
	if member != nil {
		next.Replicas = append(next.Replicas, member)
	}
	working := 0
	for _, member := range next.Replicas {
		if member.Voter && p.inStep(member) {
			working++
		}
	}
	if working <= next.Voters()/2 {
		return nil
	}
	return &messages.Internal{Kind: &messages.Internal_ChangeMembership{ChangeMembership: next}}
}

// dropWiped removes a member whose node has come back with a new replica.
func (p planner) dropWiped() *messages.Internal {
	for _, member := range p.leader.Membership.Replicas {
		if peer, alive := p.peers[member.Node]; alive && peer.Replica != member.Id && !p.inStep(member) {
			return p.change(member.Id, nil)
		}
	}
	return nil
}

func (p planner) add() *messages.Internal {
	for _, node := range slices.Concat(p.wanted.Voters, p.wanted.Learners) {
		if peer, alive := p.peers[node]; alive && p.on(node) == nil {
			return p.change(peer.Replica, &messages.ReplicaMember{Id: peer.Replica, Node: node})
		}
	}
	return nil
}

func (p planner) promote() *messages.Internal {
	for _, node := range p.wanted.Voters {
		if member := p.on(node); member != nil && !member.Voter && p.inStep(member) {
			return p.change(member.Id, &messages.ReplicaMember{Id: member.Id, Node: node, Voter: true})
		}
	}
	return nil
}

func (p planner) handOver() *messages.Internal {
	var to uint64
	if preferred := p.on(p.wanted.Voters[0]); p.canLead(preferred) && p.peers[preferred.Node].Steady {
		to = preferred.Id
	} else if !slices.Contains(p.wanted.Voters, p.leader.Membership.Member(p.leader.Id).GetNode()) {
		to = Successor(p.wanted, p.leader, p.peers)
	}
	if to == 0 {
		return nil
	}
	return &messages.Internal{Kind: &messages.Internal_Transfer{Transfer: to}}
}

// retire removes or demotes an unwanted member. A voter stays until all the wanted ones vote, unless it is out
// of step and the majority is smaller without it: it may only be slow, and two voters outlive no lost disk.
func (p planner) retire() *messages.Internal {
	replaced := !slices.ContainsFunc(p.wanted.Voters, func(node string) bool { return !p.on(node).GetVoter() })
	for _, member := range p.leader.Membership.Replicas {
		switch {
		case member.Id == p.leader.Id, slices.Contains(p.wanted.Voters, member.Node):
		case member.Voter && !replaced && (p.inStep(member) || p.leader.Membership.Voters()%2 == 1):
		case !slices.Contains(p.wanted.Learners, member.Node):
			return p.change(member.Id, nil)
		case member.Voter:
			return p.change(member.Id, &messages.ReplicaMember{Id: member.Id, Node: member.Node})
		}
	}
	return nil
}
