package layout

import (
	"testing"

	"github.com/troupemq/troupe/messages"
)

func TestVoterThatLagsStaysUntilItsReplacementVotes(t *testing.T) {
	leader := &messages.ReplicaReport{Id: 1, InStep: []uint64{2}, Membership: &messages.Membership{Replicas: []*messages.ReplicaMember{
		{Id: 1, Node: "a", Voter: true}, {Id: 2, Node: "b", Voter: true}, {Id: 3, Node: "drained", Voter: true}, {Id: 4, Node: "new"},
	}}}
	peers := map[string]Peer{"a": {Replica: 1}, "b": {Replica: 2}, "drained": {Replica: 3}, "new": {Replica: 4}}
	if step := Step(&messages.BrokerLayout{Voters: []string{"a", "b", "new"}}, leader, peers); step != nil {
		t.Errorf("while the new replica fills, the leader would %v", step)
	}
}
