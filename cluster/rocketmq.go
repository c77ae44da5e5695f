package cluster

import (
	"net"
	"slices"

	"github.com/troupemq/troupe/actors/sequencer"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote"
	"github.com/troupemq/troupe/remote/rocketmq"
)

// serverOptions adds RocketMQ's protocol to the ones that the clients' ports take.
func (n *Node) serverOptions() remote.Options {
	options, rules := n.config.Limits, sequencer.Settings{TagFiltersOnly: n.config.DisablePropertyFilter}
	options.Guard, options.TLS, options.AllowPlaintext, options.External = n.guard, n.tls, n.config.TLS.Permissive, n.isExternal
	options.Protocols = append(slices.Clip(options.Protocols), rocketmq.New(gateway{n}, rocketmq.Options{
		AutoCreate: !n.config.DisableAutoCreate, DefaultQueues: n.config.DefaultQueues, MaxBodySize: n.config.MaxBodySize,
		CheckFilter: func(source *messages.Filter) error {
			_, err := rules.Compile(source)
			return err
		},
	}))
	return options
}

func (g gateway) Catalog() *messages.Catalog { return g.view.Load().catalog }

func (g gateway) BrokerAt(local net.Addr) (uint32, messages.Host) {
	broker, found := g.external.brokerAt(local)
	if !found {
		broker, _ = g.ports.brokerAt(local)
	}
	return broker, g.storeHost(broker)
}

// brokerAt returns the broker group whose port this is. The name server's port serves group 0.
func (p *brokerPorts) brokerAt(local net.Addr) (broker uint32, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for broker, opened := range p.ports {
		if portOf(opened.Addr()) == portOf(local) {
			return broker, true
		}
	}
	return 0, false
}

func portOf(address net.Addr) string {
	_, number, _ := net.SplitHostPort(address.String())
	return number
}
