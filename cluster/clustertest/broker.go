// Package clustertest starts brokers inside a test's own process, on loopback and in temporary folders.
package clustertest

import (
	"testing"

	"github.com/troupemq/troupe/cluster"
)

const anyPort = "127.0.0.1:0"

// Broker is one node. It is stopped when its test ends.
type Broker struct {
	// Config is what the next Restart uses.
	Config cluster.Config

	t    testing.TB
	node *cluster.Node
}

// Start starts a broker that can serve at once. The options change its configuration first.
func Start(t testing.TB, options ...func(*cluster.Config)) *Broker {
	t.Helper()
	b := prepare(t, options)
	b.Restart()
	return b
}

func prepare(t testing.TB, options []func(*cluster.Config)) *Broker {
	b := &Broker{t: t, Config: cluster.Config{DataDir: t.TempDir(), NameServerListen: anyPort, Listen: anyPort, GRPCListen: anyPort, PeerListen: anyPort}}
	for _, option := range options {
		option(&b.Config)
	}
	t.Cleanup(b.Stop)
	return b
}

// Addr returns the address to give client.Dial. It stays the same across restarts.
func (b *Broker) Addr() string {
	if b.Config.NameServerListen == cluster.Off {
		return b.Config.Listen
	}
	return b.Config.NameServerListen
}

// Node returns the running node, or nil after Stop.
func (b *Broker) Node() *cluster.Node { return b.node }

// Stop stops the broker cleanly, keeping its data.
func (b *Broker) Stop() {
	b.t.Helper()
	if b.node == nil {
		return
	}
	if err := b.node.Close(); err != nil {
		b.t.Errorf("stop the broker: %v", err)
	}
	b.node = nil
}

// Restart stops the broker if it is running, and starts it on the same ports and data.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Stop()
	node, err := cluster.Start(b.Config)
	if err != nil {
		b.t.Fatalf("start the broker: %v", err)
	}
	b.node, b.Config.Listen = node, node.BrokerAddr()
	if b.Config.NameServerListen != cluster.Off {
		b.Config.NameServerListen = node.Addr()
	}
	if b.Config.ClusterKey != "" {
		b.Config.PeerListen = node.PeerAddr()
	}
}
