package actors

import (
	"time"

	"github.com/uber-go/tally/v4"

	"github.com/troupemq/troupe/messages"
)

// metrics add up over a node's broker groups, so that their number does not grow with the cluster.
type metrics struct {
	sent, sentBytes, pulled, pulledBytes tally.Counter
	patches                              tally.Counter
	parked, unparked                     tally.Counter
	entries, syncs, elections, released  tally.Counter
	syncTime, commitTime, lateness       tally.Histogram
}

func newMetrics(scope tally.Scope) *metrics {
	durations := tally.MustMakeExponentialDurationBuckets(50*time.Microsecond, 2, 18)
	return &metrics{
		sent:        scope.Counter("messages_sent"),
		sentBytes:   scope.Counter("bytes_sent"),
		pulled:      scope.Counter("messages_pulled"),
		pulledBytes: scope.Counter("bytes_pulled"),
		parked:      scope.Counter("pulls_parked"),
		unparked:    scope.Counter("pulls_unparked"),
		entries:     scope.Counter("log_entries"),
		syncs:       scope.Counter("log_syncs"),
		elections:   scope.Counter("elections_won"),
		released:    scope.Counter("delays_released"),
		patches:     scope.Counter("log_patches"),
		syncTime:    scope.Histogram("sync_seconds", durations),
		commitTime:  scope.Histogram("commit_seconds", durations),
		lateness:    scope.Histogram("delay_lateness_seconds", durations),
	}
}

func (m *metrics) countSend(sent *messages.Sent, size int) {
	var count int64
	for _, receipt := range sent.Receipts {
		count += int64(receipt.Count)
	}
	m.sent.Inc(count)
	m.sentBytes.Inc(int64(size))
}
