package store

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/troupemq/troupe/store/disk"
)

// folder is a directory of a file system.
type folder struct {
	fs  disk.FS
	dir string
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) list() ([]string, error) { return f.fs.List(f.dir) }

func (f folder) sync() error { return f.fs.SyncDir(f.dir) }

// make durably creates the directory and its parents, unless they exist.
func (f folder) make() error {
	parent := folder{f.fs, filepath.Dir(f.dir)}
	err := f.fs.Mkdir(f.dir)
	if errors.Is(err, fs.ErrNotExist) && parent.dir != f.dir {
		if err = parent.make(); err == nil {
			err = f.fs.Mkdir(f.dir)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return parent.sync()
}

// remove deletes files, if they exist.
func (f folder) remove(names ...string) error {
	for _, name := range names {
		if err := f.fs.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// open opens a file that ought to exist, and returns its size.
func (f folder) open(name string) (disk.File, int64, error) {
	file, err := f.fs.Open(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, &DamageError{f.path(name), 0, fileMissing}
	} else if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

func (f folder) read(name string) ([]byte, error) {
	file, size, err := f.open(name)
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err = file.ReadAt(data, 0)
	return data, errors.Join(err, file.Close())
}

// fileWriters have buffers far larger than most files.
var fileWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 128<<10) }}

// write makes a file appear whole and durably, or not at all. The writer keeps its first error, so
// fill need not check.
func (f folder) write(name string, fill func(w *bufio.Writer) error) error {
	temp := name + tempSuffix
	if err := f.remove(temp); err != nil {
		return err
	}
	file, err := f.fs.Create(f.path(temp))
	if err != nil {
		return err
	}
	w := fileWriters.Get().(*bufio.Writer)
	defer fileWriters.Put(w)
	w.Reset(io.NewOffsetWriter(file, 0))
	if err = fill(w); err == nil {
		err = w.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.fs.Rename(f.path(temp), f.path(name))
	}
	if err != nil {
		_ = f.remove(temp) // Open clears away what is left.
		return err
	}
	return f.sync()
}

func (f folder) writeBytes(name string, data []byte) error {
	return f.write(name, func(w *bufio.Writer) error { _, err := w.Write(data); return err })
}

func (f folder) save(k kind, name string, body message) error {
	data, err := k.encode(body)
	if err != nil {
		return err
	}
	return f.writeBytes(name, data)
}

func (f folder) load(k kind, name string, body message) error {
	data, err := f.read(name)
	if err != nil {
		return err
	}
	return k.decode(f.path(name), data, body)
}

// readHead returns a file's first bytes, or nil.
func (f folder) readHead(name string, size int) []byte {
	file, _, err := f.open(name)
	if err != nil {
		return nil
	}
	head := make([]byte, size)
	if _, err := file.ReadAt(head, 0); errors.Join(err, file.Close()) != nil {
		return nil
	}
	return head
}

// clear deletes a directory of files, if it exists.
func (f folder) clear() error {
	names, err := f.list()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, f.remove(append(names, "")...))
}
