package history

import (
	"cmp"
	"slices"
	"sort"
)

type cursor struct {
	Queue
	group string
}

// byCursor sorts the grants or commits that are certain to have lasted.
func (c *checker) byCursor(leases []Lease, compare func(a, b Lease) int) map[cursor][]Lease {
	sorted := map[cursor][]Lease{}
	for _, lease := range slices.SortedStableFunc(slices.Values(leases), compare) {
		if !c.mayLose(lease.Span) {
			sorted[lease.cursor()] = append(sorted[lease.cursor()], lease)
		}
	}
	return sorted
}

func (l Lease) cursor() cursor { return cursor{l.Queue, l.Group} }

// carryBest replaces each lease with the best so far, keeping the field by which they are sorted.
func carryBest(all map[cursor][]Lease, carry func(best Lease, next *Lease)) {
	for _, leases := range all {
		for i := 1; i < len(leases); i++ {
			carry(leases[i-1], &leases[i])
		}
	}
}

// lastWhere returns the last lease of the leading run for which before holds.
func lastWhere(leases []Lease, before func(Lease) bool) (Lease, bool) {
	if n := sort.Search(len(leases), func(i int) bool { return !before(leases[i]) }); n > 0 {
		return leases[n-1], true
	}
	return Lease{}, false
}

// progress needs no clock: what was accepted under a lower fence was accepted before the grant.
func (c *checker) progress(f *Finding) {
	commits := c.byCursor(c.Commits, func(a, b Lease) int { return cmp.Compare(a.Fence, b.Fence) })
	carryBest(commits, func(best Lease, next *Lease) { next.Progress = max(next.Progress, best.Progress) })
	for _, grant := range c.Grants {
		if commit, ok := lastWhere(commits[grant.cursor()], func(l Lease) bool { return l.Fence < grant.Fence }); ok && !c.mayLose(grant.Span) {
			f.require(grant.Progress >= commit.Progress, "group %s had committed offset %d of %s, and at %v was started from %d",
				grant.Group, commit.Progress, grant.describe(), grant.End, grant.Progress)
		}
	}
}

func (c *checker) leases(f *Finding) {
	granted := c.byCursor(c.Grants, func(a, b Lease) int { return cmp.Compare(a.End, b.End) })
	type fence struct {
		cursor
		number uint64
	}
	owners := map[fence]string{}
	for _, grant := range c.Grants {
		if key := (fence{grant.cursor(), grant.Fence}); !c.mayLose(grant.Span) {
			f.require(cmp.Or(owners[key], grant.Member) == grant.Member, "fence %d of %s went to both %s and %s", grant.Fence, grant.describe(), owners[key], grant.Member)
			owners[key] = grant.Member
		}
	}
	carryBest(granted, func(best Lease, next *Lease) {
		if best.Fence > next.Fence {
			next.Fence, next.Member = best.Fence, best.Member
		}
	})
	newest := func(lease Lease) (Lease, bool) {
		return lastWhere(granted[lease.cursor()], func(l Lease) bool { return l.End < lease.Begin })
	}
	for _, grant := range c.Grants {
		if earlier, ok := newest(grant); ok {
			f.require(grant.Fence > earlier.Fence, "at %v %s was granted under fence %d, after fence %d", grant.End, grant.describe(), grant.Fence, earlier.Fence)
		}
	}
	for _, commit := range c.Commits {
		if grant, ok := newest(commit); ok {
			f.require(commit.Fence >= grant.Fence, "at %v %s committed in %s under fence %d, though %s had been granted fence %d",
				commit.End, commit.Member, commit.describe(), commit.Fence, grant.Member, grant.Fence)
		}
	}
}
