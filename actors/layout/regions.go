package layout

import (
	"slices"
	"time"

	"github.com/troupemq/troupe/messages"
)

// An epoch has the reign above its clockBits, so that nothing which a deposed region does outranks the promoted one.
const clockBits = 44

// FirstEpoch returns that of a broker group which is founded in a reign. It is above all of earlier reigns.
func FirstEpoch(reign uint64) uint64 { return reign<<clockBits + 1 }

// ReignAbove returns the one to promote a standby's replica into, so that no promotion in the active region outranks it.
// An epoch is ahead of the layout's reign if such a promotion was not followed by that of the region.
func ReignAbove(epoch, reign uint64) uint64 { return max(reign, epoch>>clockBits) + 1 }

// NextEpoch returns that of a forced promotion. The clock keeps two on either side of a partition from sharing one.
func NextEpoch(last, reign uint64, now time.Time) uint64 {
	return max(last+1, max(reign, last>>clockBits)<<clockBits+uint64(now.UnixMilli()))
}

// RegionFor returns the region that a node gets when it asks for one. While it holds replicas it stays where it is,
// since a mistyped flag would otherwise take them away from their groups.
func RegionFor(layout *messages.Layout, node *messages.NodeLayout) string {
	known := messages.Find(layout.Nodes, node.Name)
	firstLabel := known.GetRegion() == "" && (layout.ActiveRegion == "" || layout.ActiveRegion == node.Region)
	if firstLabel || !holdsAny(layout, node.Name) {
		return node.Region
	}
	return known.GetRegion()
}

func holdsAny(layout *messages.Layout, node string) bool {
	return slices.ContainsFunc(layout.Brokers, func(broker *messages.BrokerLayout) bool { return Holds(broker, node) })
}

// relabel gives a known node the zone, the region and the presence that it now has.
func relabel(layout *messages.Layout, known, node *messages.NodeLayout) error {
	region := RegionFor(layout, node)
	if known.Zone == node.Zone && known.Region == region && known.Absent == node.Absent {
		return nil
	}
	known.Zone, known.Region, known.Absent = node.Zone, region, node.Absent
	if layout.ActiveRegion == "" && holdsAny(layout, known.Name) {
		layout.ActiveRegion = region
	}
	return arrange(layout)
}

// SetStandby keeps learners of every broker group in a region or, given none, stops that.
func SetStandby(layout *messages.Layout, region string) error {
	if region != "" && region != layout.StandbyRegion {
		if err := checkStandby(layout, region); err != nil {
			return err
		}
	}
	layout.StandbyRegion = region
	return arrange(layout)
}

func checkStandby(layout *messages.Layout, region string) error {
	var regions, unlabelled []string
	for _, node := range layout.Nodes {
		switch {
		case node.Drained:
		case node.Region == "":
			unlabelled = append(unlabelled, node.Name)
		case !slices.Contains(regions, node.Region):
			regions = append(regions, node.Region)
		}
	}
	switch {
	case len(unlabelled) > 0:
		return messages.Fail(messages.Code_CODE_CONFLICT, "a standby needs every node to have a region; restart %q with --region", unlabelled)
	case region == layout.ActiveRegion:
		return messages.Fail(messages.Code_CODE_CONFLICT, "region %q is the active one", region)
	case !slices.Contains(regions, region):
		return messages.Fail(messages.Code_CODE_NOT_FOUND, "no node that takes replicas is in region %q; the regions are %q", region, regions)
	case layout.StandbyRegion != "":
		return messages.Fail(messages.Code_CODE_CONFLICT, "region %q is the standby, and a cluster has only one; end that first", layout.StandbyRegion)
	}
	return nil
}

// Switchover makes a region the active one, if it is the standby. The other then becomes the standby.
func Switchover(layout *messages.Layout, request *messages.Switchover) error {
	if layout.StandbyRegion == "" || request.Region != layout.ActiveRegion {
		if err := layout.CheckStandby(request.Region); err != nil {
			return err
		}
		layout.ActiveRegion, layout.StandbyRegion = layout.StandbyRegion, layout.ActiveRegion
	}
	if request.Forced {
		layout.Reign++
		for _, broker := range layout.Brokers {
			if broker.Founder != 0 { // The deposed region may have founded it unheard.
				broker.Founder, broker.Epoch = unchosen, FirstEpoch(layout.Reign)
			}
		}
	}
	return arrange(layout)
}

// PromoteRegion is a forced switchover that also notes the promoted replicas. So a node of the old region learns of
// all of them from one version of the catalog.
func PromoteRegion(layout *messages.Layout, region string, promoted []*messages.Led) error {
	err := Switchover(layout, &messages.Switchover{Region: region, Forced: true})
	for _, led := range promoted {
		if err == nil {
			err = Led(layout, led)
		}
	}
	return err
}
