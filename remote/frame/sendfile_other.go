//go:build !linux

package frame

import (
	"errors"
	"net"
	"syscall"
)

const canSendFile = false

func sendFile(*net.TCPConn, syscall.Conn, int64, int) error { return errors.ErrUnsupported }
