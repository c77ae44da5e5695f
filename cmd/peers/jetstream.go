package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupemq/troupe/cmd/internal/load"
	"github.com/troupemq/troupe/cmd/internal/localcluster"
)

const (
	// fastBatch is one long batch, acknowledged every half window. JetStream's other batches are atomic ones.
	fastBatch   mode = "fast batch"
	pullLarge   mode = "pull"
	pushOrdered mode = "ordered push"
)

// jetStream has one file-backed stream for each topic, with a subject for each queue, key or tag where the cell
// has those. Its async persist mode is left out, because that acknowledges messages that a killed process loses.
type jetStream struct{}

var jetStreamReady = regexp.MustCompile(`(?s)client connections on (\S+).*Server is ready`)

const jetStreamConf = `host: 127.0.0.1
port: -1
max_payload: 8MB
max_pending: 256MB
jetstream {
store_dir: %q
sync_interval: %q
}
`

func (jetStream) name() string { return jetStreamName }

func (j jetStream) fetch(ctx context.Context, l *lab) error {
	return l.build(ctx, j, "github.com/nats-io/nats-server/v2")
}

func (jetStream) modes(s shape) ([]mode, error) {
	switch {
	case s.onlyRocketMQ():
		return nil, errNoProtocol
	case s.kind == transactional:
		return nil, errors.New("it has no half messages")
	case s.consumption != "" || s.kind == delayed:
		return []mode{pullLarge}, nil
	case s.work != sending:
		return []mode{pushOrdered, pullLarge}, nil
	case s.singles:
		return []mode{singleSends}, nil
	case s.flush == written:
		return append([]mode{fastBatch}, s.sendModes()...), nil
	}
	return append(s.sendModes(), fastBatch), nil
}

func (j jetStream) start(ctx context.Context, d *deployment) error {
	routes := make([]string, d.replicas)
	for i := range routes {
		port, err := localcluster.FreePort("127.0.0.1")
		if routes[i] = "nats://127.0.0.1:" + port; err != nil {
			return err
		}
	}
	for i, route := range routes {
		name := strconv.Itoa(i)
		conf, interval := filepath.Join(d.dir, name+".conf"), map[durability]string{synced: "always", written: "2m"}[d.flush]
		if err := os.WriteFile(conf, fmt.Appendf(nil, jetStreamConf, filepath.Join(d.dir, name), interval), 0o600); err != nil {
			return err
		}
		command := exec.Command(d.lab.fetched(j), "-c", conf)
		if command.Env = append(os.Environ(), "GOGC=400"); d.replicas > 1 {
			command.Args = append(command.Args, "--name", name, "--cluster_name", "peers", "--cluster", route, "--routes", strings.Join(routes, ","))
		}
		address, err := d.serve(ctx, command, jetStreamReady, true)
		if err != nil {
			return err
		}
		d.nodes = append(d.nodes, address)
	}
	d.address = d.nodes[0]
	return nil
}

func (jetStream) dial(_ context.Context, d *deployment, s shape, m mode) (load.Driver, error) {
	driver := &jetStreamDriver{deployment: d, shape: s, mode: m}
	return driver, driver.connect()
}

type jetStreamDriver struct {
	deployment *deployment
	shape      shape
	mode       mode
	js         jetstream.JetStream
}

func (d *jetStreamDriver) connect() error {
	conn, err := nats.Connect("nats://"+d.deployment.address, nats.Timeout(stallLimit))
	if err == nil {
		d.js, err = jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(1<<20), jetstream.WithDefaultTimeout(stallLimit))
	}
	return err
}

func (d *jetStreamDriver) CreateTopic(ctx context.Context, topic string, _ int) error {
	config := jetstream.StreamConfig{
		Name: topic, Subjects: []string{topic, topic + ".*"}, Storage: jetstream.FileStorage, Replicas: d.shape.replicas,
		AllowBatchPublish: true, AllowAtomicPublish: true, AllowMsgSchedules: d.shape.kind == delayed,
	}
	if d.shape.replicas > 1 {
		return d.createReplicated(ctx, config)
	}
	_, err := d.js.CreateStream(ctx, config)
	return err
}

// createReplicated keeps trying, since the servers answer before they have formed their cluster. Clients then
// talk to the stream's leader, as TroupeMQ's do, which saves JetStream a hop.
func (d *jetStreamDriver) createReplicated(ctx context.Context, config jetstream.StreamConfig) (err error) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		var stream jetstream.Stream
		stream, err = d.js.CreateStream(attempt, config)
		if cancel(); err != nil {
			continue
		}
		if leader, err := strconv.Atoi(stream.CachedInfo().Cluster.Leader); err == nil {
			d.deployment.address = d.deployment.nodes[leader]
			return errors.Join(d.Close(), d.connect())
		}
	}
	return errors.Join(errors.New("the stream found no leader"), err)
}

func (d *jetStreamDriver) Close() error {
	d.js.Conn().Close()
	return nil
}
