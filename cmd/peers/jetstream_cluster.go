package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupemq/troupe/cmd/internal/localcluster"
)

const jetStreamReplicas = 3

// measureJetStreamCluster measures sends to a replicated stream on JetStream's defaults.
func (l *lab) measureJetStreamCluster(ctx context.Context, m mode, w workload, duration time.Duration) ([]figure, error) {
	routes := make([]string, jetStreamReplicas)
	for i := range routes {
		port, err := localcluster.FreePort("127.0.0.1")
		if err != nil {
			return nil, err
		}
		routes[i] = "127.0.0.1:" + port
	}
	driver := &replicatedDriver{servers: map[string]string{}}
	var pids []int
	for i, route := range routes {
		name := fmt.Sprint("server-", i)
		server, err := l.start(ctx, jetStreamServer(name, route, routes), written)
		if err != nil {
			return nil, err
		}
		defer server.discard()
		driver.servers[name], pids = server.address, append(pids, server.Process.Process.Pid)
	}
	if err := driver.connect(ctx, "server-0", m); err != nil {
		return nil, err
	}
	figures, err := w.measure(ctx, driver, duration, meterTogether(pids))
	return figures, errors.Join(err, driver.Close())
}

// jetStreamServer is jetStream as one member of a cluster.
func jetStreamServer(name, route string, routes []string) *system {
	member := *jetStream
	member.command = func(ctx context.Context, l *lab, dir string, d durability) (*exec.Cmd, error) {
		command, err := jetStream.command(ctx, l, dir, d)
		if err == nil {
			command.Args = append(command.Args, "--name", name, "--cluster_name", "peers", "--cluster", "nats://"+route,
				"--routes", "nats://"+strings.Join(routes, ",nats://"))
		}
		return command, err
	}
	return &member
}

// replicatedDriver talks to its stream's leader, as TroupeMQ's client does, which saves JetStream a hop.
type replicatedDriver struct {
	*jetStreamDriver
	// servers has each one's address by its name.
	servers map[string]string
}

func (d *replicatedDriver) connect(ctx context.Context, server string, m mode) error {
	driver, err := jetStream.dial(ctx, d.servers[server], m)
	if err == nil {
		d.jetStreamDriver = driver.(*jetStreamDriver)
	}
	return err
}

// CreateTopic keeps trying, since the servers answer before they have formed their cluster.
func (d *replicatedDriver) CreateTopic(ctx context.Context, topic string, _ int) (err error) {
	config := d.streamConfig(topic)
	config.Replicas = jetStreamReplicas
	for deadline := time.Now().Add(stallLimit); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		var stream jetstream.Stream
		stream, err = d.js.CreateStream(attempt, config)
		if cancel(); err == nil && stream.CachedInfo().Cluster.Leader != "" {
			return errors.Join(d.Close(), d.connect(ctx, stream.CachedInfo().Cluster.Leader, d.mode))
		}
	}
	return errors.Join(errors.New("the stream found no leader"), err, ctx.Err())
}

// Read uses the ordered consumer, which lives on one server and so needs no election of its own.
func (d *replicatedDriver) Read(ctx context.Context, topic string, receive func([]byte)) error {
	return d.readPushed(ctx, topic, receive)
}
