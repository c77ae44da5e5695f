package store

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/troupemq/troupe/store/disk"
)

func (r *rig) stream(snapshot *Snapshot, err error) []byte {
	r.Helper()
	r.must(err)
	data, err := io.ReadAll(snapshot)
	if r.must(errors.Join(err, snapshot.Close())); int64(len(data)) != snapshot.Size {
		r.Fatalf("read %d of %d bytes", len(data), snapshot.Size)
	}
	return data
}

// trimmedRig has sparse segments, a checkpoint at entry 22 and two entries after it.
func trimmedRig(t *testing.T) *rig {
	r := newRig(t, 8<<10)
	for range 2 {
		r.send(1, 2, payments)
		r.send(10, 10, orders)
		r.Trim(orders, 90)
		r.checkpoint()
	}
	r.reclaim(nil)
	r.send(2, 10, orders)
	return r
}

func TestSnapshotIsPinnedAndBackupHasTheTail(t *testing.T) {
	from := trimmedRig(t)
	snapshot, err := from.Snapshot()
	backup := from.stream(from.Backup(from.applied))
	from.DropTopic(orders.TopicID)
	from.checkpoint()
	from.checkpoint()
	from.reclaim(nil)
	from.stop()
	for end, stream := range map[uint64][]byte{200: from.stream(snapshot, err), 220: backup} {
		to := newRig(t, 0)
		to.send(3, 1, orders)
		to.must(to.SaveVote(7, 2))
		staged, err := StageSnapshot(to.options, bytes.NewReader(stream))
		to.must(err)
		to.expect(orders, 0, 3)
		to.stop()
		to.must(errors.Join(staged.Install(), to.start()))
		to.expect(orders, 90, end)
		to.expect(payments, 0, 4)
		if term, vote := to.Vote(); term != 7 || vote != 2 || to.Commit() != staged.Mark.Index || string(staged.State) != "state 22" {
			t.Errorf("term %d, vote %d, commit %d after %+v", term, vote, to.Commit(), staged)
		}
		to.send(1, 1, orders)
		to.expect(orders, 90, end+1)
	}
}

func TestInstallIsAtomic(t *testing.T) {
	from, to := trimmedRig(t), newRig(t, 0)
	stream := from.stream(from.Snapshot())
	to.send(3, 1, orders)
	to.checkpoint()
	files := to.image()
	for n, finished := 1, false; !finished; n++ {
		to.reset(files)
		faulty := &disk.Faulty{SkipSyncs: true}
		to.options.FS = faulty
		staged, err := StageSnapshot(to.options, bytes.NewReader(stream))
		to.must(err)
		faulty.PowerCutAt(n/2+1, uint64(n%2*n))
		finished = staged.Install() == nil
		to.must(errors.Join(faulty.PowerCut(), to.start()))
		if to.LastIndex() == 3 && !finished {
			to.expect(orders, 0, 3)
		} else {
			to.expect(orders, 90, 200)
		}
	}
}

func TestBadSnapshotsAreRefused(t *testing.T) {
	from, to := trimmedRig(t), newRig(t, 0)
	to.send(3, 1, orders)
	good := from.stream(from.Snapshot())
	flipped := bytes.Clone(good)
	flipped[len(good)/2] ^= 1
	streams := map[string][]byte{"flipped": flipped, "short": good[:len(good)-1], "empty": nil, "text": []byte("hello, world")}
	for _, k := range []kind{logKind, sparseKind} {
		from.flip(from.files(k)[0], 200)
		streams["damaged "+k.name] = from.stream(from.Snapshot())
		from.flip(from.files(k)[0], 200)
	}
	for name, stream := range streams {
		if _, err := StageSnapshot(to.options, bytes.NewReader(stream)); err == nil {
			t.Errorf("staged a stream that was %s", name)
		}
	}
	staged, err := StageSnapshot(to.options, bytes.NewReader(good))
	to.must(errors.Join(err, to.start()))
	if staged.Install() == nil {
		t.Error("installed a snapshot that Open had discarded")
	}
	to.expect(orders, 0, 3)
}
