package simulation

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to run")
	seeds     = flag.Uint64("seeds", 30, "how many seeds to run")
	tracing   = flag.Bool("trace-steps", false, "print every step")
	replays   = flag.Uint64("replays", 10, "how many seeds TestSeedReplaysExactly runs twice")
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // Only one goroutine runs at a time, and waking another thread for it is slow.
	debug.SetGCPercent(400)
	os.Exit(m.Run())
}

func TestSeeds(t *testing.T) {
	totals := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		var result outcome
		if *tracing {
			out := bufio.NewWriter(os.Stdout)
			result = simulate(t, seed, out)
			_ = out.Flush()
		} else {
			result = simulate(t, seed, nil)
		}
		if len(result.violations) > 0 {
			t.Errorf("seed %d: %s", seed, strings.Join(result.violations, "\n"))
		}
		for what, count := range result.counts {
			totals[what] += count
		}
	}
	t.Logf("%d seeds: %s", *seeds, strings.TrimPrefix(fmt.Sprint(totals), "map"))
}

func TestSeedReplaysExactly(t *testing.T) {
	digests := map[uint64]uint64{}
	for seed := *firstSeed; seed < *firstSeed+*replays; seed++ {
		digest := simulate(t, seed, nil).digest
		if other, seen := digests[digest]; seen {
			t.Errorf("seeds %d and %d have one digest", other, seed)
		}
		if digests[digest] = seed; simulate(t, seed, nil).digest != digest {
			t.Errorf("seed %d ran differently the second time; compare two of its traces", seed)
		}
	}
}
