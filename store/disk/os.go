package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"github.com/edsrzf/mmap-go"
)

// OS is the operating system's file system.
var OS FS = osFS{}

const windows = runtime.GOOS == "windows"

type osFS struct{}

func (osFS) Create(path string) (File, error) {
	return wrap(os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600))
}

func (osFS) Open(path string) (File, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		file, err = os.Open(path)
	}
	return wrap(file, err)
}

func wrap(file *os.File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (osFS) Mkdir(path string) error      { return os.Mkdir(path, 0o700) }
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }
func (osFS) Remove(path string) error     { return os.Remove(path) }

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (osFS) SyncDir(dir string) error {
	if windows {
		return nil // NTFS journals its directories and offers no call for this.
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

type osFile struct{ *os.File }

func (f osFile) Erase(from int64) error {
	err := f.Truncate(from)
	if err == nil || !windows {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// Backwards and synced, so that a crash leaves a prefix of the file, as a truncation would.
	zeros := make([]byte, 1<<20)
	for end := info.Size(); end > from && err == nil; end -= int64(len(zeros)) {
		start := max(from, end-int64(len(zeros)))
		if _, err = f.WriteAt(zeros[:end-start], start); err == nil {
			err = f.Sync()
		}
	}
	return err
}

func (f osFile) Map(capacity int64) (Mapping, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if windows || capacity < info.Size() {
		capacity = info.Size()
	}
	data, err := mmap.MapRegion(f.File, int(capacity), mmap.RDONLY, 0, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return Mapping(data), nil
}

// Mapping is a file's bytes in memory. It outlives the File that made it.
type Mapping []byte

// Close unmaps the bytes, which nothing may use afterwards.
func (m Mapping) Close() error { return (*mmap.MMap)(&m).Unmap() }

// Prefetch brings part of a file's mapping into memory. It waits in a system call, during which Go
// runs other goroutines, as it cannot during a page fault.
func (m Mapping) Prefetch(file io.ReaderAt, from, to int64) {
	from -= from % int64(os.Getpagesize())
	if to = min(to, int64(len(m))); from < to && !populate(m[from:to]) {
		_, _ = io.Copy(io.Discard, io.NewSectionReader(file, from, to-from)) // The real read reports errors.
	}
}
