package config

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/remote/access"
)

// keyVariable has no flag or file key, because a command line and the effective settings are no place for a secret.
const keyVariable = "TROUPE_CLUSTER_KEY"

func (l *loader) readKey(c *Config, fromVariable string) {
	key, err := fromVariable, error(nil)
	if c.keyFile != "" {
		key, err = readText(c.keyFile)
		err = cmp.Or(err, access.CheckPrivate(c.keyFile))
	}
	c.Node.ClusterKey = strings.TrimSpace(key)
	switch source := l.sources["clusterKeyFile"]; {
	case c.keyFile == "":
	case fromVariable != "":
		l.faults = append(l.faults, fmt.Errorf("%s: the cluster key is also in %s; give only one", source, keyVariable))
	case err != nil:
		l.faults = append(l.faults, fmt.Errorf("%s: %w", source, err))
	case c.Node.ClusterKey == "":
		l.faults = append(l.faults, fmt.Errorf("%s: %s is empty", source, c.keyFile))
	}
}

// role is RocketMQ's brokerRole. A slave only joins: the nodes that found a cluster give it its shape.
type role int

const (
	noRole role = iota
	asyncMaster
	syncMaster
	slave
)

// applyRole turns RocketMQ's replication modes into whichever of voters and learners is not set itself.
func (l *loader) applyRole(c *Config) {
	imply := func(by string, voters, learners int) {
		if l.sources["voters"] == "" {
			c.Node.Voters, l.sources["voters"] = voters, l.sources[by]
		}
		if l.sources["learners"] == "" {
			c.Node.Learners, l.sources["learners"] = learners, l.sources[by]
		}
	}
	switch {
	case c.dledger:
		imply("enableDLegerCommitLog", 3, 0)
	case c.role == asyncMaster:
		imply("brokerRole", 1, 1)
	case c.role == syncMaster:
		imply("brokerRole", 2, 0)
	}
}

// keepLocal ignores an advertised address until the node is told where to listen. RocketMQ listens
// everywhere, so its files name only the first, which would send clients to a closed port.
func (l *loader) keepLocal(node *cluster.Config) {
	if node.AdvertiseHost != "" && l.sources["bindAddress"] == "" {
		l.notices = append(l.notices, l.sources["brokerIP1"]+": brokerIP1 has no effect until bindAddress is set; only this machine can connect")
		node.AdvertiseHost, l.sources["brokerIP1"] = "", ""
	}
}

// placeExternalPort puts that port on the interface of the others.
func (c *Config) placeExternalPort() {
	if c.externalPort != 0 {
		host, _, _ := net.SplitHostPort(c.Node.Listen)
		c.Node.ExternalListen = net.JoinHostPort(host, strconv.Itoa(c.externalPort))
	}
}
