package client

import (
	"slices"
	"testing"

	"github.com/troupemq/troupe/client/internal/link"
)

// requestSizes is a coordinator that notes how many queues each request names.
type requestSizes []int

func (r *requestSizes) Start(call *link.Call) uint64 {
	*r = append(*r, len(call.Request.GetCommit().GetQueues())+len(call.Request.GetAcquire().GetQueues()))
	return uint64(len(*r))
}

// The broker closes the connection on a request of more than 262,144 parts, and a queue's commit has four.
func TestRequestsForVeryManyQueuesAreSplit(t *testing.T) {
	var sizes requestSizes
	a := &rebalancer{consumer: &Consumer{client: &Client{}}, board: &board{}}
	a.prepare(nil, nil, &sizes)
	s := &session{share: &share{}, missing: map[queueName]uint64{}}
	for queue := range uint32(70_000) {
		s.missing[queueName{"orders", queue}] = 1
		s.share.dirty = append(s.share.dirty, &window{name: queueName{"orders", queue}})
	}
	for a.sendAcquire(s); len(s.share.dirty) > 0; {
		a.sendCommit(s)
	}
	if want := []int{32768, 32768, 32768, 4464}; !slices.Equal(sizes, want) {
		t.Errorf("the requests name %v queues, want %v", sizes, want)
	}
}
