package config

import (
	"errors"
	"net"
	"strings"

	"github.com/spf13/pflag"

	"github.com/troupemq/troupe/cluster"
)

// Console describes the HTTP port, which serves the web console, metrics and health checks.
type Console struct {
	Listen string
	Off    bool
	// Hosts are the names, besides the node's own, by which it may be asked.
	Hosts []string
}

func defaultConsole() Console { return Console{Listen: "127.0.0.1:8180"} }

func portOrOff(address *string, off *bool) pflag.Value {
	number := port(address)
	get := func() string {
		if *off {
			return cluster.Off
		}
		return number.String()
	}
	return value{"PORT", get, func(text string) error {
		if *off = strings.EqualFold(text, cluster.Off); !*off && number.Set(text) != nil {
			return errors.New("expected a whole number from 0 to 65535, or off")
		}
		return nil
	}}
}

func (c *Console) hosts() pflag.Value {
	return field(&c.Hosts, "HOST,HOST", func(text string) ([]string, error) {
		list := splitList(text)
		for _, name := range list {
			if _, err := parseHost(name); err != nil {
				return nil, err
			}
		}
		return list, nil
	}, func(list []string) string { return strings.Join(list, ",") })
}

// followFreePort gives the console and gRPC free ports along with the broker, as whoever asks for that runs several.
func (l *loader) followFreePort(c *Config) {
	for key, address := range map[string]*string{"consolePort": &c.Console.Listen, "grpcServerPort": &c.Node.GRPCListen} {
		if _, number, _ := net.SplitHostPort(c.Node.Listen); number == "0" && l.sources[key] == "" {
			host, _, _ := net.SplitHostPort(*address)
			*address, l.sources[key] = net.JoinHostPort(host, number), l.sources["listenPort"]
		}
	}
}
