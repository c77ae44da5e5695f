package layout

import (
	"cmp"
	"slices"

	"github.com/troupemq/troupe/messages"
)

// arrange gives every broker group its replicas and evens out the nodes' shares, moving little.
func arrange(layout *messages.Layout) error {
	var nodes []string
	for _, node := range layout.Nodes {
		if !node.Drained {
			nodes = append(nodes, node.Name)
		}
	}
	if len(nodes) == 0 {
		return messages.Fail(messages.Code_CODE_CONFLICT, "that would leave no node to hold the cluster's data")
	}
	voters := min(int(layout.Voters), len(nodes))
	size := min(voters+int(layout.Learners), len(nodes))

	// Each group's nodes, the leader first and the learners last.
	groups := make([][]string, len(layout.Brokers))
	load := map[string]int{}
	for i, broker := range layout.Brokers {
		kept := slices.DeleteFunc(slices.Concat(broker.Voters, broker.Learners), func(node string) bool { return !slices.Contains(nodes, node) })
		groups[i] = kept[:min(len(kept), size)]
		for _, node := range groups[i] {
			load[node]++
		}
	}
	for i := range groups {
		for len(groups[i]) < size {
			node := lightest(outside(nodes, groups[i]), load)
			groups[i] = append(groups[i], node)
			load[node]++
		}
	}
	balanceReplicas(groups, nodes, load)
	balanceLeaders(groups, voters)
	for i, broker := range layout.Brokers {
		broker.Voters, broker.Learners = slices.Clip(groups[i][:voters]), groups[i][voters:]
	}
	chooseFounders(layout)
	return nil
}

func outside(nodes, group []string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return slices.Contains(group, node) })
}

func lightest(nodes []string, load map[string]int) string {
	return slices.MinFunc(nodes, func(a, b string) int { return cmp.Compare(load[a], load[b]) })
}

func balanceReplicas(groups [][]string, nodes []string, load map[string]int) {
	for moved := true; moved; {
		moved = false
		for _, group := range groups {
			others := outside(nodes, group)
			if len(others) == 0 {
				return
			}
			to := lightest(others, load)
			// From the back, so that a leader moves last.
			for at, from := range slices.Backward(group) {
				if load[from] > load[to]+1 {
					group[at], moved = to, true
					load[from]--
					load[to]++
					break
				}
			}
		}
	}
}

func balanceLeaders(groups [][]string, voters int) {
	leads := map[string]int{}
	for _, group := range groups {
		leads[group[0]]++
	}
	for moved := true; moved; {
		moved = false
		// From the back, so that group 0 and its catalog move last.
		for _, group := range slices.Backward(groups) {
			if from, to := group[0], lightest(group[:voters], leads); leads[from] > leads[to]+1 {
				group[slices.Index(group, to)], group[0], moved = from, to, true
				leads[from]--
				leads[to]++
			}
		}
	}
}

// chooseFounders replaces founders that are gone. That is safe because a group takes no message and
// no second replica until its founding is in the layout.
func chooseFounders(layout *messages.Layout) {
	for _, broker := range layout.Brokers {
		present := slices.ContainsFunc(layout.Nodes, func(node *messages.NodeLayout) bool { return node.Directory == broker.Founder })
		if broker.Founder != 0 && !present {
			broker.Founder = messages.Find(layout.Nodes, broker.Voters[0]).GetDirectory()
		}
	}
}
