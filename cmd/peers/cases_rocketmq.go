package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/troupemq/troupe/cmd/internal/load"
)

// remotingBroker is a running broker that is driven over RocketMQ's protocol.
type remotingBroker struct {
	*broker
	driver *remotingDriver
}

// generator is a way to put load on a remotingBroker's topic.
type generator interface {
	send(ctx context.Context, b remotingBroker, topic string) (load.Sent, error)
	read(ctx context.Context, b remotingBroker, topic string, run *load.Run, count uint64) (load.Throughput, error)
	arrive(ctx context.Context, b remotingBroker, topic string) (load.Latency, error)
}

// lean is the generator of troupe bench on a remotingDriver.
type lean struct{ *lab }

func (g lean) send(ctx context.Context, b remotingBroker, topic string) (load.Sent, error) {
	return sendAll(ctx, load.NewRun(topic, g.size), b.driver, load.Pace{InFlight: g.inFlight, Duration: g.duration})
}

func (lean) read(ctx context.Context, b remotingBroker, _ string, run *load.Run, _ uint64) (load.Throughput, error) {
	received, err := run.ReadBack(ctx, b.driver.Read)
	return received.Throughput, err
}

func (g lean) arrive(ctx context.Context, b remotingBroker, topic string) (load.Latency, error) {
	if err := b.driver.skipStored(ctx, topic); err != nil {
		return load.Latency{}, err
	}
	sent, received, err := load.NewRun(topic, g.size).SendAndReceive(ctx, b.driver, load.Pace{InFlight: steadyInFlight, Rate: g.rate, Duration: g.duration})
	return received.Latency, cmp.Or(err, sent.Err())
}

func (l *lab) rocketMQCase(ctx context.Context) error {
	return l.besideRocketMQ(ctx, "lean generator", lean{l})
}

func (l *lab) besideRocketMQ(ctx context.Context, name string, g generator) error {
	nameServer, err := l.start(ctx, rocketMQNameServer, "")
	if err != nil {
		return err
	}
	defer nameServer.Kill()
	for _, d := range []durability{synced, written} {
		if err := l.compareRemoting(ctx, name, g, d, troupe, rocketMQ); err != nil {
			return err
		}
	}
	return nil
}

// remotingWorkload makes a broker ready, and returns what measures it once.
type remotingWorkload func(context.Context, generator, remotingBroker) (func(context.Context) ([]figure, error), error)

// compareRemoting keeps both brokers running throughout, so that a JVM stays warm.
func (l *lab) compareRemoting(ctx context.Context, name string, g generator, d durability, ours, theirs *system) error {
	var brokers []remotingBroker
	for _, s := range []*system{ours, theirs} {
		b, err := l.start(ctx, s, d)
		if err != nil {
			return err
		}
		defer b.discard()
		defer b.Kill()
		driver, err := dialRemoting(ctx, b.address)
		if err != nil {
			return err
		}
		defer driver.Close()
		brokers = append(brokers, remotingBroker{b, driver})
	}
	for _, c := range []struct {
		title   string
		prepare remotingWorkload
		goal    goal
	}{
		{fmt.Sprintf("Send %d B, %d in flight", l.size, l.inFlight), l.remotingSends, goal{figure: perSecond, atLeast: 2}},
		{fmt.Sprintf("Read %d × %d B, %d a pull", l.remotingBacklog(), l.size, pullBatch), l.remotingReads, goal{figure: perSecond, atLeast: 2}},
		{fmt.Sprintf("Send to arrival, %d B at %d a second", l.size, l.rate), l.remotingArrivals, goal{figure: arrivalP99, under: 0.5}},
	} {
		title, sides := fmt.Sprintf("%s, %s flush, RocketMQ's protocol, %s", c.title, d, name), make([]*side, 2)
		// The peer's warm-up comes first, since it also warms a generator that is a JVM.
		for i, warmUp := range []time.Duration{l.warmUp, 0} {
			b := brokers[1-i]
			measure, err := c.prepare(ctx, g, b)
			for start, runs := time.Now(), 0; err == nil && (runs == 0 || time.Since(start) < warmUp); runs++ {
				_, err = measure(ctx)
			}
			if sides[1-i] = (&side{Name: b.system.name, measure: measure}); err != nil {
				return fmt.Errorf("%s: warm up %s: %w", title, b.system.name, err)
			}
		}
		c.goal.against = sides[1]
		if err := l.compare(ctx, title, l.repeats, sides, c.goal); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) remotingSends(ctx context.Context, g generator, b remotingBroker) (func(context.Context) ([]figure, error), error) {
	topic, total := l.unique("sends"), uint64(0)
	return func(ctx context.Context) ([]figure, error) {
		var sent load.Sent
		used, err := b.meter(func() (err error) {
			sent, err = g.send(ctx, b, topic)
			return err
		})
		if total += sent.Messages; err != nil {
			return nil, err
		}
		return throughputFigures(sent.Throughput, used), b.driver.awaitStored(ctx, topic, total)
	}, b.driver.CreateTopic(ctx, topic, usualQueues)
}

func (l *lab) remotingBacklog() uint64 { return max(1, uint64(l.duration.Seconds()*backlogRate/2)) }

func (l *lab) remotingReads(ctx context.Context, g generator, b remotingBroker) (func(context.Context) ([]figure, error), error) {
	topic, count := l.unique("backlog"), l.remotingBacklog()
	run := load.NewRun(topic, l.size)
	err := b.driver.CreateTopic(ctx, topic, usualQueues)
	if err == nil {
		_, err = sendAll(ctx, run, b.driver, load.Pace{InFlight: fillInFlight, Count: count})
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) ([]figure, error) {
		var read load.Throughput
		used, err := b.meter(func() (err error) {
			read, err = g.read(ctx, b, topic, run, count)
			return err
		})
		return throughputFigures(read, used), err
	}, b.driver.awaitStored(ctx, topic, count)
}

// remotingArrivals keeps to one topic, so that no measurement includes the making of its queues' files.
func (l *lab) remotingArrivals(ctx context.Context, g generator, b remotingBroker) (func(context.Context) ([]figure, error), error) {
	topic := l.unique("steady")
	return func(ctx context.Context) ([]figure, error) {
		latency, err := g.arrive(ctx, b, topic)
		return latencyFigures(latency), err
	}, b.driver.CreateTopic(ctx, topic, usualQueues)
}
