package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/cmd/internal/load"
)

const (
	asyncSends  mode = "async sends"
	manySenders mode = "a goroutine a send"
	oneBatch    mode = "batch"
	twoBatches  mode = "two batches"
)

const troupeCommand = "github.com/troupemq/troupe/cmd/troupe"

var troupe = &system{
	name:      "TroupeMQ",
	ready:     regexp.MustCompile(`ready: name server (\S+),`),
	sendModes: []mode{asyncSends, oneBatch, twoBatches},
	ackModes:  []mode{"handlers"},
	command: func(ctx context.Context, l *lab, dir string, d durability) (*exec.Cmd, error) {
		binary, err := l.binary(ctx, troupeCommand)
		args := []string{"serve", "--data", dir, "--flush", string(d), "--port", "0", "--name-server-port", "0"}
		if l.profiles != "" {
			args = append(args, "--cpu-profile", filepath.Join(l.profiles, l.unique("troupe-"+string(d))+".prof"))
		}
		return exec.CommandContext(ctx, binary, args...), err
	},
	dial: func(ctx context.Context, address string, m mode) (load.Driver, error) {
		driver, err := dialTroupe(ctx, address)
		return troupeDriver{driver, m}, err
	},
}

// troupeDriver adds other ways to send to the driver of troupe bench.
type troupeDriver struct {
	*load.Troupe
	mode mode
}

func (d troupeDriver) Producer(ctx context.Context, topic string, inFlight int) (load.Producer, error) {
	sendBatch := func(bodies [][]byte) error {
		batch := make([]client.Message, len(bodies))
		for i, body := range bodies {
			batch[i].Body = body
		}
		_, err := d.Client.SendBatch(ctx, topic, batch)
		return err
	}
	switch d.mode {
	case manySenders:
		return newSenders(inFlight, func(body []byte) error {
			_, err := d.Client.Send(ctx, topic, client.Message{Body: body})
			return err
		}), nil
	case oneBatch:
		return &batcher{size: min(inFlight, maxBatch), publish: sendBatch}, nil
	case twoBatches:
		return &batcher{size: min(inFlight/2, maxBatch), publish: sendBatch}, nil
	}
	return d.Troupe.Producer(ctx, topic, inFlight)
}

func dialTroupe(ctx context.Context, address string, options ...client.SendOption) (*load.Troupe, error) {
	c, err := client.Dial(ctx, address, client.WithTimeout(stallLimit))
	return &load.Troupe{Client: c, Options: options}, err
}

// stallLimit is every client's timeout: long, so that a stall shows as slowness and not as a refusal.
const stallLimit = 30 * time.Second
