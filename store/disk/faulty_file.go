package disk

import (
	"path/filepath"
	"slices"
	"time"
)

type faultyFile struct {
	File
	disk *Faulty
	node *node
}

// node is what Faulty knows about a file, however often it is opened.
type node struct {
	path   string
	file   File   // Open while there are undos, since the file may lose its name.
	undos  []undo // Oldest first.
	synced int    // How many undos syncs have dropped.
}

// undo is what an unsynced change replaced.
type undo struct {
	size, at int64
	old      []byte
}

// edit changes the bytes in [from, to), remembering them. The file then ends at `to` if shrink is set.
func (f *faultyFile) edit(from, to int64, shrink bool, do func() error) error {
	return f.disk.change(func() error {
		if f.disk.writeErr != nil {
			return f.disk.writeErr
		}
		info, err := f.Stat()
		if err != nil {
			return err
		}
		size, n := max(info.Size(), to), f.node
		if shrink {
			size, to = to, info.Size()
		}
		if err := f.disk.resize(n.path, info.Size(), size); err != nil {
			return err
		}
		if n.file == nil {
			if n.file, err = f.disk.base().Open(n.path); err != nil {
				return err
			}
			f.disk.dirty = append(f.disk.dirty, n)
		}
		old := make([]byte, max(0, min(to, info.Size())-from))
		if _, err := f.File.ReadAt(old, from); err != nil {
			return err
		}
		n.undos = append(n.undos, undo{info.Size(), from, old})
		return do()
	})
}

func (f *faultyFile) WriteAt(data []byte, at int64) (n int, err error) {
	err = f.edit(at, at+int64(len(data)), false, func() error { n, err = f.File.WriteAt(data, at); return err })
	return n, err
}

func (f *faultyFile) Allocate(from, to int64) error {
	return f.edit(to, to, false, func() error { return f.File.Allocate(from, to) })
}

func (f *faultyFile) Erase(from int64) error {
	return f.edit(from, from, true, func() error { return f.File.Erase(from) })
}

func (f *faultyFile) ReadAt(data []byte, at int64) (int, error) {
	if err := f.disk.look(func() error { return nil }); err != nil {
		return 0, err
	}
	return f.File.ReadAt(data, at)
}

// Sync covers only the changes made before it began.
func (f *faultyFile) Sync() error {
	d, n := f.disk, f.node
	var delay time.Duration
	var covered int
	d.set(func() {
		delay, covered = d.delay, n.synced+len(n.undos)
		if filepath.Ext(n.path) == ".log" {
			d.logSyncs.Add(1)
		}
	})
	time.Sleep(delay)
	if !d.SkipSyncs {
		if err := f.File.Sync(); err != nil {
			return err
		}
	}
	return d.change(func() error {
		if d.syncErr != nil || covered <= n.synced {
			return d.syncErr
		}
		n.undos, n.synced = slices.Delete(n.undos, 0, covered-n.synced), covered
		if len(n.undos) > 0 {
			return nil
		}
		d.dirty = slices.DeleteFunc(d.dirty, func(other *node) bool { return other == n })
		file := n.file
		n.file = nil
		return file.Close()
	})
}
