package peer

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/frame"
)

const (
	// connectTimeout is short because a new dial notices a healed network sooner than TCP's retries do.
	connectTimeout   = time.Second
	handshakeTimeout = 5 * time.Second
	// secondLook is how long a silent connection gets once its time is up, in case it was this process that stalled.
	secondLook = 100 * time.Millisecond
)

// ping is an empty frame. The dialling side sends them, and the other answers whatever arrives with them.
var ping = make([]byte, frame.PrefixSize)

// wire lies under TLS, which by itself makes a system call for every 16 KiB. It also notices silence.
type wire struct {
	net.Conn
	in *bufio.Reader
	// silence is how long a read may wait. It is zero during the handshake.
	silence time.Duration

	mu   sync.Mutex
	held *[]byte
}

var heldBuffers = sync.Pool{New: func() any { return new([]byte) }}

func newWire(conn net.Conn) *wire {
	return &wire{Conn: conn, in: bufio.NewReaderSize(conn, frame.BufferSize)}
}

func (w *wire) Read(p []byte) (n int, err error) {
	if w.silence == 0 || w.in.Buffered() > 0 {
		return w.in.Read(p)
	}
	for _, wait := range [...]time.Duration{w.silence, secondLook} {
		_ = w.SetReadDeadline(time.Now().Add(wait))
		if n, err = w.in.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, fmt.Errorf("nothing heard for %v", w.silence)
}

func (w *wire) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.held == nil {
		return w.Conn.Write(p)
	}
	*w.held = append(*w.held, p...)
	return len(p), nil
}

// hold gathers writes until release.
func (w *wire) hold() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held = heldBuffers.Get().(*[]byte)
}

func (w *wire) release() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.Conn.Write(*w.held)
	*w.held = (*w.held)[:0]
	heldBuffers.Put(w.held)
	w.held = nil
	return err
}

// secured is an authenticated connection. One goroutine may read it and one write it.
type secured struct {
	*tls.Conn
	wire *wire
}

var _ frame.PartsWriter = (*secured)(nil)

// WriteParts makes one system call, as writev does for a plain socket.
func (s *secured) WriteParts(parts [][]byte) error {
	s.wire.hold()
	var err error
	for i := 0; i < len(parts) && err == nil; i++ {
		_, err = s.Write(parts[i])
	}
	return errors.Join(err, s.wire.release())
}

// Close skips TLS's farewell, which can block.
func (s *secured) Close() error { return s.wire.Close() }

// secure runs a handshake and then greet, and closes the connection if they fail or take too long.
func (t *Transport) secure(ctx context.Context, conn net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, greet func(*secured) error) (*secured, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	under := newWire(conn)
	s := &secured{Conn: side(under, t.tls), wire: under}
	err := s.HandshakeContext(ctx)
	if err == nil {
		err = greet(s)
	}
	if !keep() {
		err = fmt.Errorf("no handshake: %w", ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
		return nil, explainAlert(err)
	}
	under.silence = t.options.Silence
	return s, nil
}

// dial returns once the other side has accepted the hello.
func (t *Transport) dial(ctx context.Context, address string, hello *messages.PeerHello) (*secured, error) {
	if fault, _ := t.options.Faults.between(t.address, address); fault.Cut {
		return nil, errors.New("an injected fault cuts the link")
	}
	header, err := hello.MarshalVT()
	if err != nil {
		return nil, err
	}
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := t.options.Network.Dial(connecting, address)
	if err != nil {
		return nil, err
	}
	return t.secure(ctx, conn, tls.Client, func(s *secured) error {
		if _, err := s.Write(append(frame.AppendPrefix(nil, frame.Size{Header: len(header)}), header...)); err != nil {
			return err
		}
		_, err := frame.NewReader(s).ReadFrame(&messages.PeerEnvelope{})
		return err
	})
}
