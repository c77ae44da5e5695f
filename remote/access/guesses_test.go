package access_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupemq/troupe/remote/access"
)

func TestWrongLoginsAreSlowedAndLockNobodyElseOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, _ := newGuard(t, access.Policy{})
		var tried atomic.Int32
		wrong, right := func([]byte) bool { tried.Add(1); return false }, func([]byte) bool { return true }
		began := time.Now()
		var guessing sync.WaitGroup
		for port := range 500 {
			guessing.Go(func() { _, _ = guard.LogIn(fmt.Sprint("192.0.2.1:", port), "shop", wrong) })
			synctest.Wait()
		}
		admitted := false
		for host := range 4 { // Two pairs may share a pace, but not all of these.
			_, err := guard.LogIn(fmt.Sprintf("192.0.2.%d:1", host+2), "shop", right)
			admitted = admitted || err == nil
		}
		guessing.Wait()
		if took := time.Since(began); tried.Load() != 100 || took < 100*time.Millisecond || !admitted {
			t.Errorf("%d guesses were tried in %v; other hosts were admitted: %v", tried.Load(), took, admitted)
		}
		if _, err := guard.LogIn("192.0.2.1:1", "shop", right); err != nil {
			t.Errorf("after the guessing: %v", err)
		}
	})
}
