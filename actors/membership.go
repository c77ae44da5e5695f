package actors

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/troupemq/troupe/messages"
)

// membershipChange is a Raft configuration change of one replica. Its context is the whole membership
// that results, so the state needs no Raft to follow it.
type membershipChange struct {
	raft       *raftpb.ConfChangeV2
	membership *messages.Membership
}

func isMembershipChange(entry *raftpb.Entry) bool { return entry.GetType() != raftpb.EntryNormal }

// changeBetween returns the change from one membership to another that differs in exactly one replica.
func changeBetween(from, to *messages.Membership) (*raftpb.ConfChangeV2, error) {
	var changes []*raftpb.ConfChangeSingle
	for _, member := range from.GetReplicas() {
		if to.Member(member.Id) == nil {
			changes = append(changes, &raftpb.ConfChangeSingle{Type: raftpb.ConfChangeRemoveNode.Enum(), NodeId: new(member.Id)})
		}
	}
	for _, member := range to.GetReplicas() {
		if !member.EqualVT(from.Member(member.Id)) {
			kind := raftpb.ConfChangeAddLearnerNode
			if member.Voter {
				kind = raftpb.ConfChangeAddNode
			}
			changes = append(changes, &raftpb.ConfChangeSingle{Type: &kind, NodeId: new(member.Id)})
		}
	}
	if len(changes) != 1 || to.Voters() == 0 {
		return nil, messages.Fail(messages.Code_CODE_CONFLICT, "the membership has changed since that step was planned")
	}
	context, err := to.MarshalVT()
	return &raftpb.ConfChangeV2{Changes: changes, Context: context}, err
}

func decodeMembershipChange(data []byte) (membershipChange, error) {
	change := membershipChange{raft: &raftpb.ConfChangeV2{}, membership: &messages.Membership{}}
	if err := errors.Join(proto.Unmarshal(data, change.raft), change.membership.UnmarshalVT(change.raft.Context)); err != nil {
		return change, fmt.Errorf("decode a change of membership: %w", err)
	}
	return change, nil
}

func confState(membership *messages.Membership) *raftpb.ConfState {
	conf := &raftpb.ConfState{AutoLeave: new(false)}
	for _, member := range membership.GetReplicas() {
		if member.Voter {
			conf.Voters = append(conf.Voters, member.Id)
		} else {
			conf.Learners = append(conf.Learners, member.Id)
		}
	}
	return conf
}
