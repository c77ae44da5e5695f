package chaos

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/troupemq/troupe/store/disk"
)

const (
	// syncTime stands in for the real sync, which a simulated power cut does not need.
	syncTime = time.Millisecond
	// A full disk has this size, and so a floor of a sixteenth of it.
	fullDiskSize = 1 << 30
	// floodedDiskRate is the bytes a second that a log takes during a flood, and so the sustainable load.
	floodedDiskRate = 32 << 20
)

var (
	errDiskFailed       = errors.New("injected disk failure")
	errNoSpace    error = syscall.ENOSPC
)

// diskTrouble is the sum of the faults on a disk.
type diskTrouble struct {
	delay             time.Duration
	syncErr, writeErr error
	free, total       uint64
	throttled         bool
}

func (t *diskTrouble) add(o order) {
	switch kind := o.Fault.Kind; {
	case kind == SlowDisk:
		t.delay += o.Fault.By
	case kind == FailDisk && o.firstVariant():
		t.syncErr = errDiskFailed
	case kind == FailDisk:
		t.writeErr = errDiskFailed
	case kind == FullDisk && o.firstVariant():
		t.free, t.total = fullDiskSize/20, fullDiskSize
	case kind == FullDisk:
		t.total = fullDiskSize
	case kind == Flood:
		t.throttled = true
	}
}

// labDisk is a faulty disk that knows how far back a power cut would reach into the log.
type labDisk struct {
	*disk.Faulty
	clock     clock
	throttled atomic.Bool

	mu sync.Mutex
	// unsynced has the times of each segment's writes that no sync has covered, oldest first.
	unsynced map[string][]time.Duration
}

func newLabDisk(clock clock) *labDisk {
	d := &labDisk{Faulty: &disk.Faulty{SkipSyncs: true}, clock: clock, unsynced: map[string][]time.Duration{}}
	d.suffer(diskTrouble{})
	return d
}

func (d *labDisk) suffer(t diskTrouble) {
	d.SetSyncDelay(syncTime + t.delay)
	d.FailSyncs(t.syncErr)
	d.FailWrites(t.writeErr)
	d.SetSpace(t.free, t.total)
	d.throttled.Store(t.throttled)
}

func (d *labDisk) unsyncedSince() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	since := d.clock.now()
	for _, writes := range d.unsynced {
		since = min(since, writes[0])
	}
	return since
}

func (d *labDisk) Create(path string) (disk.File, error) { return d.watch(path, d.Faulty.Create) }
func (d *labDisk) Open(path string) (disk.File, error)   { return d.watch(path, d.Faulty.Open) }

func (d *labDisk) watch(path string, open func(string) (disk.File, error)) (disk.File, error) {
	file, err := open(path)
	if name := strings.TrimSuffix(path, ".tmp"); err == nil && filepath.Ext(name) == ".log" {
		return segmentFile{file, d, name}, nil
	}
	return file, err
}

type segmentFile struct {
	disk.File
	disk *labDisk
	name string
}

func (f segmentFile) WriteAt(data []byte, at int64) (int, error) {
	d := f.disk
	if d.throttled.Load() {
		time.Sleep(time.Duration(len(data)) * time.Second / floodedDiskRate)
	}
	n, err := f.File.WriteAt(data, at)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unsynced[f.name] = append(d.unsynced[f.name], d.clock.now())
	return n, err
}

func (f segmentFile) Sync() error {
	d, began := f.disk, f.disk.clock.now()
	if err := f.File.Sync(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	writes := d.unsynced[f.name]
	for len(writes) > 0 && writes[0] < began {
		writes = writes[1:]
	}
	if d.unsynced[f.name] = writes; len(writes) == 0 {
		delete(d.unsynced, f.name)
	}
	return nil
}
