package frame

import (
	"crypto/tls"
	"net"
	"sync"
)

// Secure is a TLS connection that writes all the records of one flush with one system call, where
// crypto/tls would make one for every 16 KiB.
type Secure struct {
	*tls.Conn
	under *corked
}

// NewSecure starts TLS with tls.Server or tls.Client. head is what has been read from the socket so far.
func NewSecure(socket net.Conn, head []byte, config *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) *Secure {
	under := &corked{Conn: socket, head: head}
	return &Secure{side(under, config), under}
}

// WriteParts implements PartsWriter.
func (s *Secure) WriteParts(parts [][]byte) (err error) {
	s.under.cork()
	for _, part := range parts {
		if _, err = s.Write(part); err != nil {
			break
		}
	}
	if failed := s.under.uncork(); err == nil {
		err = failed
	}
	return err
}

// Close does not wait to say goodbye: frames carry their lengths, so a cut stream is noticed without.
func (s *Secure) Close() error { return s.under.Close() }

var corks = sync.Pool{New: func() any { return new([]byte) }}

type corked struct {
	net.Conn
	head []byte

	// mu is needed because TLS also writes while it reads.
	mu   sync.Mutex
	held *[]byte
}

func (c *corked) Read(into []byte) (int, error) {
	if len(c.head) == 0 {
		c.head = nil
		return c.Conn.Read(into)
	}
	n := copy(into, c.head)
	c.head = c.head[n:]
	return n, nil
}

func (c *corked) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return c.Conn.Write(data)
	}
	*c.held = append(*c.held, data...)
	return len(data), nil
}

func (c *corked) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held, _ = corks.Get().(*[]byte)
}

func (c *corked) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.Conn.Write(*c.held)
	*c.held = (*c.held)[:0]
	corks.Put(c.held)
	c.held = nil
	return err
}
