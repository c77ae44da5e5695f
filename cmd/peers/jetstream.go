package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/troupemq/troupe/cmd/internal/load"
)

const (
	publishAsync  mode = "async publish"
	fastBatch     mode = "fast batch"
	atomicBatch   mode = "atomic batch"
	atomicBatches mode = "two atomic batches"

	pullDefault mode = "pull 500"
	pullLarge   mode = "pull 4096"
	pushOrdered mode = "ordered push"
)

// jetStream is one file-backed stream for each topic. Its async persist mode is left out, because that
// acknowledges messages that a killed process loses.
var jetStream = &system{
	name:          "JetStream",
	ready:         regexp.MustCompile(`(?s)client connections on (\S+).*Server is ready`),
	readyOnStderr: true,
	sendModes:     []mode{publishAsync, fastBatch, atomicBatch, atomicBatches},
	readModes:     []mode{pullDefault, pullLarge, pushOrdered},
	ackModes:      []mode{ackEach, ackAll},
	command: func(ctx context.Context, l *lab, dir string, d durability) (*exec.Cmd, error) {
		binary, err := l.binary(ctx, "github.com/nats-io/nats-server/v2")
		if err != nil {
			return nil, err
		}
		settings := fmt.Sprintf("host: 127.0.0.1\nport: -1\njetstream {\nstore_dir: %q\n", dir)
		if d == synced {
			settings += "sync_interval: always\n"
		}
		file := filepath.Join(dir, "nats.conf")
		return exec.CommandContext(ctx, binary, "-c", file), os.WriteFile(file, []byte(settings+"}\n"), 0o600)
	},
	dial: func(_ context.Context, address string, m mode) (load.Driver, error) {
		conn, err := nats.Connect("nats://" + address)
		if err != nil {
			return nil, err
		}
		js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(1<<20),
			jetstream.WithDefaultTimeout(stallLimit))
		return &jetStreamDriver{js: js, mode: m}, err
	},
}

type jetStreamDriver struct {
	js   jetstream.JetStream
	mode mode
}

func (d *jetStreamDriver) CreateTopic(ctx context.Context, topic string, _ int) error {
	_, err := d.js.CreateStream(ctx, d.streamConfig(topic))
	return err
}

func (d *jetStreamDriver) streamConfig(topic string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topic, Subjects: []string{topic}, Storage: jetstream.FileStorage,
		AllowBatchPublish: d.mode == fastBatch, AllowAtomicPublish: d.mode == atomicBatch || d.mode == atomicBatches,
	}
}

func (d *jetStreamDriver) Close() error {
	d.js.Conn().Close()
	return nil
}
