// Package accept takes connections from a listener, on the caller's goroutine, and outlasts passing
// errors such as running out of descriptors.
package accept

import (
	"errors"
	"log/slog"
	"net"
	"time"
)

const retryAfter = 50 * time.Millisecond

// Loop hands each connection to admit, until the listener is closed.
func Loop(listener net.Listener, log *slog.Logger, admit func(net.Conn)) {
	var logged time.Time
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			admit(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			if time.Since(logged) > 10*time.Second {
				logged = time.Now()
				log.Error("cannot accept connections", "address", listener.Addr(), "error", err)
			}
			time.Sleep(retryAfter)
		}
	}
}
