package store

import (
	"os"
	"testing"
)

func TestMessagesSurviveRollsCheckpointsAndRestarts(t *testing.T) {
	r := newRig(t, 64<<10)
	for round := range uint64(6) {
		r.send(10, 30, orders, payments)
		if round%3 != 2 {
			r.checkpoint()
		}
		r.expect(orders, 0, 300*(round+1))
		r.must(r.start())
		r.expect(payments, 0, 300*(round+1))
	}
	if at, state := r.Restored(); at.Index != 50 || string(state) != "state 50" {
		t.Errorf("restored %+v with %q", at, state)
	}
	if logs, checkpoints := len(r.files(logKind)), len(r.files(checkpointKind)); logs < 5 || checkpoints != 2 {
		t.Errorf("%d segments and %d checkpoints", logs, checkpoints)
	}
}

func TestLostDerivedFilesAreRebuilt(t *testing.T) {
	halve := func(path string) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		return os.Truncate(path, info.Size()/2)
	}
	for name, c := range map[string]struct {
		kind     kind
		skip     int
		harm     func(string) error
		restored uint64
	}{
		"deleted index":        {indexKind, 0, os.Remove, 20},
		"short index":          {indexKind, 0, halve, 20},
		"truncated checkpoint": {checkpointKind, 1, halve, 10},
		"both checkpoints":     {checkpointKind, 0, halve, 0},
		"no checkpoints":       {checkpointKind, 0, os.Remove, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 64<<10)
			for range 2 {
				r.send(10, 40, orders, payments)
				r.checkpoint()
			}
			r.send(1, 40, orders, payments)
			r.stop()
			for _, path := range r.files(c.kind)[c.skip:] {
				r.must(c.harm(path))
			}
			for range 2 {
				r.must(r.start())
				if at, _ := r.Restored(); at.Index != c.restored {
					t.Errorf("restored entry %d, want %d", at.Index, c.restored)
				}
				r.expect(orders, 0, 840)
				r.expect(payments, 0, 840)
			}
		})
	}
}

func TestEveryIndexByteIsChecked(t *testing.T) {
	r := newRig(t, 0)
	r.send(2, 3, orders)
	r.checkpoint()
	path := r.files(indexKind)[0]
	for at := preambleSize; at < len(r.contents(path)); at++ {
		r.flip(path, int64(at))
		r.damageIn(r.readQueue(orders), path)
		r.must(r.RepairIndex(orders))
		r.expect(orders, 0, 6)
	}
}
