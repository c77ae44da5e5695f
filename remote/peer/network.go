package peer

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// Network connects nodes.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// TCP is the real network.
type TCP struct{}

// Listen binds a host and port.
func (TCP) Listen(address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address)
}

// Dial connects to a host and port.
func (TCP) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Memory is a network within one process, on which any text is an address.
type Memory struct {
	listeners sync.Map // From address to *memoryListener.
}

// NewMemory returns a network on which nothing listens.
func NewMemory() *Memory { return &Memory{} }

// Listen takes an address until its listener is closed.
func (m *Memory) Listen(address string) (net.Listener, error) {
	listener := &memoryListener{network: m, address: memoryAddress(address), conns: make(chan net.Conn), closed: make(chan struct{})}
	if _, taken := m.listeners.LoadOrStore(address, listener); taken {
		return nil, fmt.Errorf("listen on %s: the address is already in use", address)
	}
	return listener, nil
}

// Dial connects to the address's listener.
func (m *Memory) Dial(ctx context.Context, address string) (net.Conn, error) {
	if found, ok := m.listeners.Load(address); ok {
		listener := found.(*memoryListener)
		near, far := net.Pipe()
		select {
		case listener.conns <- far:
			return near, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-listener.closed:
		}
	}
	return nil, fmt.Errorf("dial %s: connection refused", address)
}

type memoryListener struct {
	network *Memory
	address memoryAddress
	conns   chan net.Conn
	closed  chan struct{}
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	if !l.network.listeners.CompareAndDelete(string(l.address), l) {
		return net.ErrClosed
	}
	close(l.closed)
	return nil
}

func (l *memoryListener) Addr() net.Addr { return l.address }

type memoryAddress string

func (memoryAddress) Network() string  { return "memory" }
func (a memoryAddress) String() string { return string(a) }
