package replica

import (
	"testing"

	"github.com/troupemq/troupe/messages"
)

func TestStateCopyFromBeforeAReopeningIsNotFound(t *testing.T) {
	var before, after stateCopies
	copied := &messages.StateCopy{Term: 2}
	before.put(copied, restoredState{})
	if _, found := after.take(copied); found {
		t.Error("the reopened replica found a state")
	}
	if _, found := before.take(copied); !found {
		t.Error("the replica that asked found none")
	}
}
