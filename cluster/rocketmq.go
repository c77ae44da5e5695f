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
	broker := g.ports.brokerAt(local)
	return broker, g.storeHost(broker)
}

// brokerAt returns the broker group whose port this is. The name server's port serves group 0.
func (p *brokerPorts) brokerAt(local net.Addr) uint32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	for broker, opened := range p.ports {
		if portOf(opened.Addr()) == portOf(local) {
			return broker
		}
	}
	return 0
}

func portOf(address net.Addr) string {
	_, number, _ := net.SplitHostPort(address.String())
	return number
}
