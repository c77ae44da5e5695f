package disk

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

func (f osFile) Sync() error { return f.call("fdatasync", unix.Fdatasync) }

func (f osFile) Allocate(from, to int64) error {
	err := f.call("fallocate", func(fd int) error { return unix.Fallocate(fd, 0, from, to-from) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.Truncate(to)
	}
	return err
}

// call keeps the descriptor from being closed and reused during a system call.
func (f osFile) call(name string, do func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) {
		for err = do(int(fd)); errors.Is(err, unix.EINTR); {
			err = do(int(fd))
		}
	})
	if err = errors.Join(closed, err); err != nil {
		return &fs.PathError{Op: name, Path: f.Name(), Err: err}
	}
	return nil
}

func populate(pages []byte) bool { return unix.Madvise(pages, unix.MADV_POPULATE_READ) == nil }
