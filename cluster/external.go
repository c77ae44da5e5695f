package cluster

import (
	"net"
	"strconv"
)

func (c *Config) checkExternal(require func(bool, string, ...any)) {
	_, number, err := net.SplitHostPort(c.ExternalAddress)
	if err == nil {
		_, err = strconv.ParseUint(number, 10, 16)
	}
	require(c.ExternalAddress == "" || err == nil, "the external address %q is not a host and port", c.ExternalAddress)
	require(c.ExternalAddress == "" || c.ExternalListen != "", "an external address needs an external port to listen on")
}

// openExternalPort returns no port if the node has no external ones. Forwarding is set up by number, so no
// other will do when the port is taken.
func (n *Node) openExternalPort(broker uint32) (port, error) {
	if n.config.ExternalListen == "" {
		return port{}, nil
	}
	opened, err := n.config.listen("external", groupAddress(n.config.ExternalListen, broker))
	if err != nil {
		return port{}, err
	}
	if n.config.ExternalAddress != "" {
		opened.advertised = groupAddress(n.config.ExternalAddress, broker)
	}
	n.external.put(broker, opened)
	return opened, nil
}

func (n *Node) isExternal(local net.Addr) bool {
	_, found := n.external.brokerAt(local)
	return found
}

// ExternalAddr returns the address to give clients outside the nodes' network, if there is one.
func (n *Node) ExternalAddr() string { return n.external.get(0).advertised }
