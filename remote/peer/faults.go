package peer

import (
	"math/rand/v2"
	"sync"
	"time"
)

// Anyone stands for every address in a rule.
const Anyone = ""

// Fault is what goes wrong with the messages from one node to another.
type Fault struct {
	// Cut is a silent partition. Dials fail, and messages are held as TCP would hold them: they arrive if
	// the cut heals before the link is found dead.
	Cut bool
	// Delay holds each message back, keeping their order.
	Delay time.Duration
	// Drop and Duplicate are probabilities for each message. The link stays up.
	Drop, Duplicate float64
}

// Faults injects faults into the transports that share it, on any Network. The sending node applies a
// rule, so separate processes each need the rules that start from them. It is safe to share.
type Faults struct {
	mu      sync.Mutex
	rules   map[[2]string]Fault
	random  *rand.Rand
	changed chan struct{}
}

// NewFaults returns faults with no rules, whose chances follow the seed.
func NewFaults(seed uint64) *Faults {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It must be repeatable.
	return &Faults{rules: map[[2]string]Fault{}, random: random, changed: make(chan struct{})}
}

// Set replaces the rule for one direction. All the rules that match a message apply: of each field, the worst.
func (f *Faults) Set(from, to string, fault Fault) {
	f.change(func() { f.rules[[2]string{from, to}] = fault })
}

// Partition cuts both directions between each node of one side and each of the other.
func (f *Faults) Partition(side, other []string) {
	f.change(func() {
		for _, a := range side {
			for _, b := range other {
				f.rules[[2]string{a, b}], f.rules[[2]string{b, a}] = Fault{Cut: true}, Fault{Cut: true}
			}
		}
	})
}

// Isolate cuts a node off from all others.
func (f *Faults) Isolate(address string) { f.Partition([]string{address}, []string{Anyone}) }

// Heal removes every rule.
func (f *Faults) Heal() { f.change(func() { clear(f.rules) }) }

func (f *Faults) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	close(f.changed)
	f.changed = make(chan struct{})
}

// between returns the fault in force, and a channel that is closed when it may have changed.
func (f *Faults) between(from, to string) (fault Fault, changed <-chan struct{}) {
	if f == nil {
		return Fault{}, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, pair := range [...][2]string{{from, to}, {from, Anyone}, {Anyone, to}, {Anyone, Anyone}} {
		rule := f.rules[pair]
		fault = Fault{fault.Cut || rule.Cut, max(fault.Delay, rule.Delay), max(fault.Drop, rule.Drop), max(fault.Duplicate, rule.Duplicate)}
	}
	return fault, f.changed
}

// copies returns how many times a message is to be written.
func (f *Faults) copies(fault Fault) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case fault.Drop > 0 && f.random.Float64() < fault.Drop:
		return 0
	case fault.Duplicate > 0 && f.random.Float64() < fault.Duplicate:
		return 2
	}
	return 1
}
