package frame

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

const canSendFile = true

// sendFile leaves the file's own offset alone, unlike the standard library's, since many sockets share the file.
func sendFile(socket *net.TCPConn, file syscall.Conn, offset int64, size int) error {
	to, toErr := socket.SyscallConn()
	from, fromErr := file.SyscallConn()
	if err := cmp.Or(toErr, fromErr); err != nil {
		return err
	}
	var failure, waitErr error
	closed := from.Control(func(source uintptr) {
		waitErr = to.Write(func(sink uintptr) (done bool) {
			for size > 0 && failure == nil {
				switch sent, err := syscall.Sendfile(int(sink), int(source), &offset, size); {
				case errors.Is(err, syscall.EAGAIN):
					return false
				case errors.Is(err, syscall.EINTR):
				case err != nil:
					failure = os.NewSyscallError("sendfile", err)
				case sent == 0:
					failure = io.ErrUnexpectedEOF
				default:
					size -= sent
				}
			}
			return true
		})
	})
	return cmp.Or(closed, waitErr, failure)
}
