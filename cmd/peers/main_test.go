package main

import (
	"bytes"
	"encoding/json"
	"io"
	"runtime"
	"strings"
	"testing"
)

// Every case runs for a moment, against the real brokers. Each checks its own messages; the figures mean nothing.
func TestEveryCaseRuns(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the cost of a broker is read from /proc")
	}
	var out, stderr bytes.Buffer
	args := []string{"-json", "-duration=20ms", "-repeats=1", "-pending=1000", "-backlog=4", "-groups=2", "-idle-queues=50", "-connections=20", "-dir", t.TempDir(), "all"}
	if code := run(t.Context(), args, &out, &stderr); code != 0 {
		t.Fatalf("exit %d: %s", code, &stderr)
	}
	comparisons := 0
	for line := range strings.Lines(out.String()) {
		var c comparison
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		if comparisons++; len(c.Outcomes) == 0 || c.Outcomes[0].Median <= 0 {
			t.Errorf("%s has the outcomes %+v", c.Title, c.Outcomes)
		}
	}
	if comparisons < len(cases) {
		t.Errorf("%d cases made only %d comparisons", len(cases), comparisons)
	}
}

func TestUnknownCaseIsMisuse(t *testing.T) {
	if code := run(t.Context(), []string{"sned"}, io.Discard, io.Discard); code != 2 {
		t.Errorf("exit %d, want 2", code)
	}
}

func TestRatiosArePairedWithinEachRepeat(t *testing.T) {
	samples := func(values ...float64) (samples [][]figure) {
		for _, value := range values {
			samples = append(samples, []figure{{perSecond, value}})
		}
		return samples
	}
	ours, theirs := &side{Samples: samples(100, 30, 90)}, &side{Samples: samples(100, 10, 60)}
	got := goal{figure: perSecond, against: theirs, atLeast: 2}.outcome(ours)
	if want := (spread{Median: 1.5, Min: 1, Max: 3}); got.spread != want || *got.Met {
		t.Errorf("got %v, met %v; want %v, missed", got.spread, *got.Met, want)
	}
}
