package remote

import (
	"testing"

	"github.com/troupemq/troupe/messages"
)

func FuzzCountParts(f *testing.F) {
	acquire := &messages.Acquire{Group: "g", Queues: []*messages.Lease{{Topic: "t", Progress: &messages.Progress{}}, {}, {}}}
	seed, _ := (&messages.Request{Id: 1, Body: &messages.Request_Acquire{Acquire: acquire}}).MarshalVT()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, header []byte) {
		parts, request := countParts(header, requestType), &messages.Request{}
		if parts > len(header)/2 || request.UnmarshalVT(header) == nil && parts < len(request.GetAcquire().GetQueues()) {
			t.Errorf("counted %d parts in %v", parts, request)
		}
	})
}
