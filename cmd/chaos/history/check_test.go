package history

import (
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

var orders = Queue{"orders", 0}

// sound has messages 1 and 2 of one key, 3 delayed, 4 refused, 5 retried and 6 unknown, on two replicas.
func sound() *History {
	lease := func(at time.Duration, member string, fence, progress uint64) Lease {
		return Lease{Span: Span{at, at + ms}, Queue: orders, Group: "g", Member: member, Fence: fence, Progress: progress}
	}
	return &History{
		Writes: []Write{
			{"tea", 1, false, Acknowledged}, {"tea", 2, false, Acknowledged}, {"jam", 3, false, Acknowledged}, {"jam", 4, true, Acknowledged}, {"tea", 5, false, Unknown},
		},
		Followed: []int{1, 2, 3, 4}, Readings: []Reading{{"a", map[string]int{"tea": 2}}},
		Sends: []Send{
			{Span: Span{10 * ms, 11 * ms}, Message: 1, Outcome: Acknowledged, Queue: orders, Offset: 0, Key: "k"},
			{Span: Span{20 * ms, 21 * ms}, Message: 2, Outcome: Acknowledged, Queue: orders, Offset: 1, Key: "k"},
			{Span: Span{30 * ms, 31 * ms}, Message: 3, Outcome: Acknowledged, Queue: orders, Held: true, Delay: 100 * ms},
			{Span: Span{40 * ms, 41 * ms}, Message: 4, Outcome: Refused, Queue: orders},
			{Span: Span{50 * ms, 51 * ms}, Message: 5, Outcome: Acknowledged, Queue: orders, Offset: 2},
			{Span: Span{60 * ms, 61 * ms}, Message: 6, Outcome: Unknown, Queue: orders},
		},
		Deliveries: []Delivery{
			{At: 12 * ms, Message: 1, Queue: orders, Offset: 0, Attempt: 1, Stamp: 10 * ms},
			{At: 22 * ms, Message: 2, Queue: orders, Offset: 1, Attempt: 1},
			{At: 131 * ms, Message: 3, Queue: orders, Offset: 3, Attempt: 1},
			{At: 52 * ms, Message: 5, Queue: orders, Offset: 2, Attempt: 1, RetryAfter: 20 * ms},
			{At: 73 * ms, Message: 5, Queue: orders, Offset: 2, Attempt: 2},
			{At: 80 * ms, Message: 1, Queue: orders, Offset: 0, Attempt: 1}, // At least once allows a repeat.
		},
		Scans:   []Scan{{Replica: "a", Queue: orders, Messages: []int{1, 2, 5, 3}}, {Replica: "b", Queue: orders, Messages: []int{1, 2, 5, 3}}},
		Grants:  []Lease{lease(0, "x", 1, 0), lease(40*ms, "y", 2, 2)},
		Commits: []Lease{lease(25*ms, "x", 1, 2), lease(90*ms, "y", 2, 3)},
		Faults:  []Fault{{Span: Span{12 * ms, 15 * ms}, Kind: "kill"}},
		Memory:  []Memory{{Bytes: 1 << 20}},
	}
}

func setScans(h *History, messages ...int) {
	h.Scans[0].Messages, h.Scans[1].Messages = messages, messages
}

// loseMessage5 has a power cut take message 5, whose offset the delayed message then gets.
func loseMessage5(unsynced *Span) func(*History) {
	return func(h *History) {
		h.Faults[0].Unsynced, h.Deliveries[2].Offset = unsynced, 2
		setScans(h, 1, 2, 3)
	}
}

func TestEachViolationBreaksItsOwnPromise(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*History)
		broken []Promise
	}{
		"nothing":                  {func(*History) {}, nil},
		"one replica lacks a tail": {func(h *History) { h.Scans[1].Messages = []int{1, 2, 5} }, []Promise{NoLoss}},
		"no replica was read":      {func(h *History) { h.Scans = nil }, []Promise{NoLoss}},
		"a retry never comes":      {func(h *History) { h.Deliveries = slices.Delete(h.Deliveries, 4, 5) }, []Promise{NoLoss}},
		"an unknown send is stuck": {func(h *History) { setScans(h, 1, 2, 5, 3, 6) }, []Promise{NoLoss}},
		"a timer fires twice":      {func(h *History) { setScans(h, 1, 2, 5, 3, 3) }, []Promise{NoDuplicates}},
		"handled out of order":     {func(h *History) { h.Deliveries[0].At = 23 * ms }, []Promise{InOrder}},
		"stored out of order":      {func(h *History) { setScans(h, 2, 1, 5, 3) }, []Promise{InOrder, SameOffsets}},
		"replicas differ":          {func(h *History) { h.Scans[1].Messages = []int{1, 2, 3, 5} }, []Promise{SameOffsets}},
		"a wrong receipt":          {func(h *History) { h.Sends[4].Offset = 1 }, []Promise{SameOffsets}},
		"a hole":                   {func(h *History) { setScans(h, 1, 2, 5, 3, Hole) }, []Promise{SameOffsets}},
		"a refused send appears":   {func(h *History) { setScans(h, 1, 2, 5, 3, 4) }, []Promise{RefusedStays}},
		"a rollback appears":       {func(h *History) { h.Sends[4].Outcome = RolledBack }, []Promise{RefusedStays}},
		"a garbled message":        {func(h *History) { setScans(h, 1, 2, 5, 3, Garbled) }, []Promise{RefusedStays}},
		"an early timer":           {func(h *History) { h.Deliveries[2].At = 120 * ms }, []Promise{NeverEarly}},
		"an early retry":           {func(h *History) { h.Deliveries[4].At = 60 * ms }, []Promise{NeverEarly}},
		"early by a clock's jump": {func(h *History) {
			h.Deliveries[2].At, h.Faults[0] = 120*ms, Fault{Span: Span{35 * ms, 45 * ms}, Skew: -10 * ms}
		}, nil},
		"progress goes back":     {func(h *History) { h.Grants[1].Progress = 1 }, []Promise{ProgressKept}},
		"a stale commit is kept": {func(h *History) { h.Commits[1].Fence, h.Commits[1].Progress = 1, 2 }, []Promise{OneOwner}},
		"a commit races a grant": {func(h *History) { h.Commits[0].End = 50 * ms }, nil},
		"a fence is used twice":  {func(h *History) { h.Grants[1].Fence, h.Grants[1].Begin = 1, 0 }, []Promise{OneOwner}},
		"something is stuck":     {func(h *History) { h.Stuck = []string{"a node"} }, []Promise{Recovers}},
		"silence after a fault":  {func(h *History) { h.Faults[0].End = 55 * ms }, []Promise{Recovers}},
		"a key's latest is lost": {func(h *History) { h.Readings[0].Versions["tea"] = 1 }, []Promise{Compacted}},
		"a deleted key is back":  {func(h *History) { h.Readings[0].Versions["jam"] = 3 }, []Promise{Compacted}},
		"an unknown write stays": {func(h *History) { h.Readings[0].Versions["tea"] = 5 }, nil},
		"a group misses a write": {func(h *History) { h.Followed = h.Followed[1:] }, []Promise{Compacted}},
		"too much memory":        {func(h *History) { h.Memory[0].Bytes = MaxMemory + 1 }, []Promise{Bounded}},
		"starved by a flood":     {func(h *History) { h.Faults[0].Overload = true }, []Promise{Bounded}},
		"a synced loss":          {loseMessage5(nil), []Promise{NoLoss, SameOffsets}},
		"an unsynced loss":       {loseMessage5(&Span{45 * ms, 55 * ms}), nil},
		"a loss before the tail": {loseMessage5(&Span{54 * ms, 55 * ms}), []Promise{NoLoss, SameOffsets}},
	} {
		h := sound()
		c.change(h)
		if verdict := Check(h); !slices.Equal(verdict.Broken(), c.broken) {
			t.Errorf("%s: broke %v, want %v: %+v", name, verdict.Broken(), c.broken, verdict)
		}
	}
}

func TestGoodputIsJudgedUnderALongFloodAlone(t *testing.T) {
	for name, c := range map[string]struct {
		flooded float64
		length  time.Duration
		others  []Fault
		broken  bool
	}{
		"it holds":           {81, time.Minute, nil, false},
		"it collapses":       {79, time.Minute, nil, true},
		"the flood is short": {0, time.Second, nil, false},
		"a node is killed":   {0, time.Minute, []Fault{{Span: Span{time.Second, 2 * time.Second}}}, false},
	} {
		h := sound()
		h.Sends = h.Sends[:3]
		h.Faults = append([]Fault{{Span: Span{0, c.length}, Overload: true, Goodput: &Goodput{Peak: 100, Flooded: c.flooded}}}, c.others...)
		if broken := slices.Contains(Check(h).Broken(), Bounded); broken != c.broken {
			t.Errorf("%s: broken is %v", name, broken)
		}
	}
}

func TestEveryPromiseCountsItsCases(t *testing.T) {
	for _, finding := range Check(sound()) {
		want := Held
		if finding.Promise == Bounded || finding.Promise == TrueTime {
			want = NotTried
		}
		if finding.Status != want || (finding.Checked == 0) != (want == NotTried) {
			t.Errorf("after a kill, %s is %s with %d cases", finding.Promise, finding.Status, finding.Checked)
		}
	}
	h := sound()
	h.Faults = append(h.Faults, Fault{Span: Span{5 * ms, 35 * ms}, Overload: true}, Fault{Span: Span{ms, 2 * ms}, Kind: "wrong-clock"})
	for _, finding := range Check(h) {
		if finding.Status != Held {
			t.Errorf("after a flood and a wrong clock, %s is %s", finding.Promise, finding.Status)
		}
	}
}

func TestAStopLastsFromAQueuesLastDeliveryToItsNext(t *testing.T) {
	// For 4 s a message is sent to each of two queues every 100 ms. Those to the second are refused from 1 s until it resumes.
	stopOf := func(resumes time.Duration, fault Span) time.Duration {
		h := &History{}
		for at := time.Duration(0); at <= 4000*ms; at += 100 * ms {
			for number := range 2 {
				send := Send{Span: Span{at, at + ms}, Message: len(h.Sends) + 1, Outcome: Refused, Queue: Queue{"orders", number}}
				if number == 0 || at <= 1000*ms || at >= resumes {
					send.Outcome = Acknowledged
					h.Deliveries = append(h.Deliveries, Delivery{At: at, Message: send.Message})
				}
				h.Sends = append(h.Sends, send)
			}
		}
		return h.Stops().Longest(fault)
	}
	for name, c := range map[string]struct{ got, want time.Duration }{
		"it resumes":       {stopOf(3500*ms, Span{1050 * ms, 3400 * ms}), 2500 * ms},
		"it never does":    {stopOf(never, Span{1050 * ms, 1100 * ms}), 3000 * ms},
		"an earlier fault": {stopOf(3500*ms, Span{200 * ms, 500 * ms}), 100 * ms},
	} {
		if c.got != c.want {
			t.Errorf("%s: traffic stopped for %v, want %v", name, c.got, c.want)
		}
	}
}

func TestRecoveryWaitsForTheSlowestQueue(t *testing.T) {
	h, other := sound(), Queue{"orders", 1}
	h.Sends = append(h.Sends, Send{Span: Span{16 * ms, 17 * ms}, Message: 7, Outcome: Acknowledged, Queue: other})
	if _, recovered := h.Service().Recovery(15 * ms); recovered || h.Unhandled() != 1 {
		t.Errorf("recovered is %v with %d messages unhandled", recovered, h.Unhandled())
	}
	h.Add(Event{Delivery: &Delivery{At: 45 * ms, Message: 7, Queue: other}})
	if took, recovered := h.Service().Recovery(15 * ms); took != 30*ms || !recovered {
		t.Errorf("took %v, recovered %v", took, recovered)
	}
}

func TestRecoveryDoesNotWaitForAMessageThatNobodyWanted(t *testing.T) {
	h, other := sound(), Queue{"orders", 1}
	h.Sends = append(h.Sends, Send{Span: Span{16 * ms, 45 * ms}, Message: 7, Outcome: Acknowledged, Queue: other, Unwanted: true})
	if took, recovered := h.Service().Recovery(15 * ms); took != 30*ms || !recovered {
		t.Errorf("took %v, recovered %v", took, recovered)
	}
}
