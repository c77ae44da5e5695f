package remote

import (
	"cmp"
	"crypto/tls"
	"net"
	"time"

	"github.com/troupemq/troupe/remote/access"
)

// Options sets a Server's limits. A zero field means its default.
type Options struct {
	// ConnectionBytes (32 MiB) and ServerBytes (128 MiB) limit unanswered requests and, separately,
	// unwritten replies. A frame that is larger than a limit is let in alone.
	ConnectionBytes, ServerBytes int
	// ConnectionParked (150,000) and ServerParked (500,000) limit parked requests. A large one, such as
	// a pull with a long filter, counts as several.
	ConnectionParked, ServerParked int
	// ReplyTimeout (10 s) is how long a request may go unanswered beyond its own wait.
	ReplyTimeout time.Duration
	// FrameTimeout (30 s) is how long a client may take over sending one frame. One that holds credit
	// for which others wait gets a sixteenth of it.
	FrameTimeout time.Duration
	// WriteTimeout (10 s) is how long a client may take over reading 512 KiB of replies.
	WriteTimeout time.Duration
	// MaxConnections (50,000) limits the open connections.
	MaxConnections int
	// LoginTimeout (10 s) is how long a client may take to send its first byte and, if it must, to log in.
	LoginTimeout time.Duration
	// Guard verifies logins. Without one, every client is anonymous.
	Guard *access.Guard
	// TLS is served to the clients that start with a handshake. The others are refused, unless AllowPlaintext.
	TLS            *tls.Config
	AllowPlaintext bool
	// External tells by a connection's local address whether its client is outside the nodes' network.
	External func(local net.Addr) bool
	// Protocols are served beside the native one.
	Protocols []Protocol
}

func (o Options) withDefaults() Options {
	o.ConnectionBytes = cmp.Or(o.ConnectionBytes, 32<<20)
	o.ServerBytes = cmp.Or(o.ServerBytes, 128<<20)
	o.ConnectionParked = cmp.Or(o.ConnectionParked, 150_000)
	o.ServerParked = cmp.Or(o.ServerParked, 500_000)
	o.ReplyTimeout = cmp.Or(o.ReplyTimeout, 10*time.Second)
	o.FrameTimeout = cmp.Or(o.FrameTimeout, 30*time.Second)
	o.WriteTimeout = cmp.Or(o.WriteTimeout, 10*time.Second)
	o.MaxConnections = cmp.Or(o.MaxConnections, 50_000)
	o.LoginTimeout = cmp.Or(o.LoginTimeout, 10*time.Second)
	return o
}
