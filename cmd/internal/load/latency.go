package load

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Latency summarises durations to three significant digits. In JSON they are nanoseconds.
type Latency struct {
	Min  time.Duration `json:"min_ns"`
	P50  time.Duration `json:"p50_ns"`
	P90  time.Duration `json:"p90_ns"`
	P99  time.Duration `json:"p99_ns"`
	P999 time.Duration `json:"p999_ns"`
	Max  time.Duration `json:"max_ns"`
}

const longestLatency = time.Hour

type histogram struct{ counts *hdrhistogram.Histogram }

func newHistogram() histogram { return histogram{hdrhistogram.New(1, int64(longestLatency), 3)} }

func (h histogram) record(d time.Duration) {
	_ = h.counts.RecordValue(int64(min(max(d, 0), longestLatency))) // Only a value out of range fails.
}

func (h histogram) summary() Latency {
	at := func(percentile float64) time.Duration { return time.Duration(h.counts.ValueAtPercentile(percentile)) }
	return Latency{Min: time.Duration(h.counts.Min()), P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}
