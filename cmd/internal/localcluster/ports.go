package localcluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/spf13/pflag"

	"github.com/troupemq/troupe/cluster/config"
)

// The flags of troupe serve whose ports others must know.
const (
	nameServerPort = "name-server-port"
	brokerPort     = "port"
	peerPort       = "peer-port"
	grpcPort       = "grpc-port"
)

// nodeSpacing leaves each node room for the ports of 200 broker groups, which follow its broker's.
const nodeSpacing = 2000

// loopbackHost gives a cluster on free ports an address of its own where the system has many, so that
// nobody takes a node's ports while it is down.
func loopbackHost(freePorts bool) string {
	if freePorts && runtime.GOOS == "linux" {
		return fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), 1+rand.N(254))
	}
	return "127.0.0.1"
}

// choosePorts returns a node's port for each flag of troupe serve that opens one by default.
func choosePorts(host string, index int, free bool) (map[string]string, error) {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	config.AddFlags(flags)
	ports := map[string]string{}
	flags.VisitAll(func(flag *pflag.Flag) {
		first, err := strconv.Atoi(flag.DefValue)
		switch {
		case err != nil:
		case flag.Name == brokerPort || flag.Name == peerPort:
			ports[flag.Name] = strconv.Itoa(first + index*nodeSpacing)
		case strings.HasSuffix(flag.Name, "-port"):
			ports[flag.Name] = strconv.Itoa(first + index)
		}
	})
	if !free {
		return ports, nil
	}
	for flag := range ports {
		port, err := FreePort(host)
		if err != nil {
			return nil, err
		}
		ports[flag] = port
	}
	return ports, nil
}

// Free ports lie below those that systems hand out for port 0, so no other socket is given one before its
// node opens it. They are a stride apart, which keeps them clear of the broker groups' ports that follow
// each broker's in tens.
const firstFree, freeRange, freeStride = 12_000, 20_000, 701

var (
	freeStart = rand.Uint32N(freeRange)
	freeTried atomic.Uint32
)

// FreePort returns a port that is unused now, and that this process has not been given lately.
func FreePort(host string) (port string, err error) {
	for range 100 {
		port = strconv.Itoa(firstFree + int((freeStart+freeTried.Add(1)*freeStride)%freeRange))
		var listener net.Listener
		if listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(host, port)); err == nil {
			return port, listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}
