package main

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
	"time"
)

// TroupeMQ stands in for RocketMQ, so that this needs only Go. Each workload checks its own messages.
func TestRemotingWorkloadsRun(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the cost of a broker is read from /proc")
	}
	var out bytes.Buffer
	l := &lab{duration: 20 * time.Millisecond, repeats: 1, inFlight: 8, rate: 1000, size: 128, out: &out, dir: t.TempDir(), binaries: map[string]string{}}
	if err := l.compareRemoting(t.Context(), "lean generator", lean{l}, synced, troupe, troupe); err != nil {
		t.Fatal(err)
	}
	if strings.Count(out.String(), "=>") != 3 {
		t.Errorf("want three comparisons, got\n%s", &out)
	}
}
