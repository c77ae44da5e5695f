package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cmd/internal/load"
	"github.com/troupemq/troupe/store/disk"
)

func (l *lab) startCase(ctx context.Context) error {
	const idleMiB = "idle resident MiB"
	var sides []*side
	for _, s := range []*system{troupe, jetStream} {
		sides = append(sides, &side{Name: s.name, measure: func(ctx context.Context) ([]figure, error) {
			b, err := l.start(ctx, s, synced)
			if err != nil {
				return nil, err
			}
			defer b.discard()
			idle, err := b.meter(func() error {
				time.Sleep(l.duration)
				return nil
			})
			return []figure{millis(readyMs, b.startup), mib(idleMiB, idle.resident)}, err
		}})
	}
	return l.compare(ctx, "Start on an empty directory", l.repeats, sides, goal{figure: readyMs, under: 100}, goal{figure: idleMiB, under: 40})
}

// backlogCase is measured once, since it writes so much.
func (l *lab) backlogCase(ctx context.Context) error {
	const size = 1024
	measure := func(ctx context.Context) ([]figure, error) {
		b, err := l.start(ctx, troupe, synced)
		if err != nil {
			return nil, err
		}
		defer b.discard()
		var filled backlog
		filling, err := b.meter(func() (err error) {
			filled, err = b.fill(ctx, size, uint64(l.backlogMiB)<<20/size)
			return err
		})
		if err != nil {
			return nil, err
		}
		b.Kill()
		if filled.broker, err = l.startIn(ctx, troupe, synced, b.dir); err != nil {
			return nil, err
		}
		defer filled.discard()
		var read []figure
		reading, err := filled.meter(func() (err error) {
			read, err = filled.measure(ctx, "", load.Driver.Read)
			return err
		})
		if err != nil {
			return nil, err
		}
		peak := max(filling.private, reading.private)
		return []figure{mib(privateMiB, peak), millis(readyMs, filled.startup), {"read " + perSecond, read[0].Value}}, nil
	}
	title := fmt.Sprintf("Send %d MiB in %d B bodies, kill -9, start again and read it all", l.backlogMiB, size)
	return l.compare(ctx, title, 1, []*side{{Name: troupe.name, measure: measure}},
		goal{figure: privateMiB, under: 256}, goal{figure: readyMs, under: 2000})
}

const perSync = "messages/sync"

func (l *lab) groupCommitCase(ctx context.Context) error {
	sides := []*side{{Name: troupe.name, measure: l.measureGroupCommit}}
	return l.compare(ctx, "256 senders of 1024 B, with 2 ms added to each sync", l.repeats, sides, goal{figure: perSync, atLeast: 100})
}

// measureGroupCommit runs the broker in this process, which is the only place to slow and count its syncs.
func (l *lab) measureGroupCommit(ctx context.Context) (figures []figure, err error) {
	slow := &disk.Faulty{}
	slow.SetSyncDelay(2 * time.Millisecond)
	node, err := cluster.Start(cluster.Config{
		DataDir: filepath.Join(l.dir, l.unique("slow")), NameServerListen: "127.0.0.1:0", Listen: "127.0.0.1:0",
		Lab: cluster.Lab{FS: slow}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	driver, err := troupe.dial(ctx, node.Addr(), manySenders)
	if err != nil {
		return nil, err
	}
	defer driver.Close()
	if err := driver.CreateTopic(ctx, "sends", usualQueues); err != nil {
		return nil, err
	}
	run, before := load.NewRun("sends", 1024), slow.LogSyncs()
	sent, err := sendAll(ctx, run, driver, load.Pace{InFlight: 256, Duration: l.duration})
	if err != nil {
		return nil, err
	}
	syncs := slow.LogSyncs() - before
	if syncs == 0 {
		return nil, errors.New("sends were acknowledged without a sync")
	}
	_, err = run.ReadBack(ctx, driver.Read)
	return []figure{{perSync, float64(sent.Messages) / float64(syncs)}, {perSecond, sent.PerSecond}}, err
}
