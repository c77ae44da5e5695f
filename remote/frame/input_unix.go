//go:build unix

package frame

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// awaitSocket reads a plain socket through its descriptor, which lets it give the buffer back when
// the read would block.
func (in *Input) awaitSocket() func() (int, error) {
	socket, ok := in.source.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	var n int
	var failure error
	try := func(fd uintptr) bool {
		in.borrow()
		for again := true; again; again = errors.Is(failure, syscall.EINTR) {
			n, failure = syscall.Read(int(fd), in.buffer[:])
		}
		if n <= 0 {
			in.giveBack()
		}
		return !errors.Is(failure, syscall.EAGAIN)
	}
	return func() (int, error) {
		switch err := raw.Read(try); {
		case err != nil:
			return 0, err
		case failure != nil:
			return 0, os.NewSyscallError("read", failure)
		case n == 0:
			return 0, io.EOF
		}
		return n, nil
	}
}
