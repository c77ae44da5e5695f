package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/troupemq/troupe/cmd/internal/load"
)

const (
	usualQueues = 8
	// fillInFlight is for sends that only prepare a measurement.
	fillInFlight = 2048
	// backlogRate turns the duration into the number of messages in a backlog to read.
	backlogRate = 300_000
)

var bodySizes = []int{128, 1024}

// workload is a closed loop of sends.
type workload struct {
	durability             durability
	size, queues, inFlight int
}

// sendAll is Run.Send for a run in which a refusal would make the figures incomparable.
func sendAll(ctx context.Context, run *load.Run, driver load.Driver, pace load.Pace) (load.Sent, error) {
	sent, err := run.Send(ctx, driver, pace)
	return sent, cmp.Or(err, sent.Err())
}

func throughputFigures(t load.Throughput, c cost) []figure {
	return []figure{
		{perSecond, t.PerSecond},
		{"broker CPU µs/message", c.cpu.Seconds() * 1e6 / float64(t.Messages)},
		mib(privateMiB, c.private),
	}
}

// measureSends measures a workload on a broker of its own.
func (l *lab) measureSends(ctx context.Context, s *system, m mode, w workload, duration time.Duration) (figures []figure, err error) {
	b, err := l.start(ctx, s, w.durability)
	if err != nil {
		return nil, err
	}
	defer b.discard()
	err = b.use(ctx, m, func(driver load.Driver) (err error) {
		figures, err = w.measure(ctx, driver, duration, b.meter)
		return err
	})
	return figures, err
}

// measure warms a broker up, sends for the duration, and reads it all back.
func (w workload) measure(ctx context.Context, driver load.Driver, duration time.Duration, meter func(func() error) (cost, error)) ([]figure, error) {
	const topic = "sends"
	if err := driver.CreateTopic(ctx, topic, w.queues); err != nil {
		return nil, err
	}
	for _, warmUp := range []load.Pace{{InFlight: w.inFlight, Count: uint64(w.queues)}, {InFlight: w.inFlight, Duration: duration / 4}} {
		if _, err := sendAll(ctx, load.NewRun(topic, w.size), driver, warmUp); err != nil {
			return nil, err
		}
	}
	run := load.NewRun(topic, w.size)
	var sent load.Sent
	used, err := meter(func() (err error) {
		sent, err = sendAll(ctx, run, driver, load.Pace{InFlight: w.inFlight, Duration: duration})
		return err
	})
	if err != nil {
		return nil, err
	}
	_, err = run.ReadBack(ctx, driver.Read)
	return append(throughputFigures(sent.Throughput, used), millis("p99 ms", sent.Latency.P99)), err
}

// fastest tries each mode, and returns the one whose first figure is the highest.
func fastest(modes []mode, try func(mode) ([]figure, error)) (best mode, err error) {
	most := 0.0
	for _, m := range modes {
		figures, err := try(m)
		if err != nil {
			return "", fmt.Errorf("%s: %w", m, err)
		}
		if figures[0].Value > most {
			best, most = m, figures[0].Value
		}
	}
	return best, nil
}

func sideName(s *system, m mode) string {
	if m == "" {
		return s.name
	}
	return fmt.Sprintf("%s (%s)", s.name, m)
}

func (l *lab) sendSide(s *system, m mode, w workload) *side {
	return &side{Name: sideName(s, m), measure: func(ctx context.Context) ([]figure, error) {
		return l.measureSends(ctx, s, m, w, l.duration)
	}}
}

func (l *lab) sendCase(ctx context.Context) error {
	for _, d := range []durability{synced, written} {
		for _, size := range bodySizes {
			if err := l.compareSends(ctx, workload{d, size, usualQueues, l.inFlight}); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareSends gives each system its fastest mode. TroupeMQ's plain sends are shown as well, since most
// applications have no batches to send.
func (l *lab) compareSends(ctx context.Context, w workload) error {
	var sides []*side
	for _, s := range []*system{troupe, jetStream, floor} {
		m, err := fastest(s.sendModes, func(m mode) ([]figure, error) { return l.measureSends(ctx, s, m, w, l.duration/3) })
		if err != nil {
			return err
		}
		sides = append(sides, l.sendSide(s, m, w))
	}
	goals := []goal{{figure: perSecond, against: sides[1], atLeast: 2}, {figure: perSecond, against: sides[2]}}
	if plain := l.sendSide(troupe, asyncSends, w); plain.Name != sides[0].Name {
		sides, goals = append(sides, plain), append(goals, goal{figure: perSecond, of: plain, against: sides[1]})
	}
	return l.compare(ctx, fmt.Sprintf("Send %d B, %d in flight, %s flush", w.size, w.inFlight, w.durability), l.repeats, sides, goals...)
}

func (l *lab) queuesCase(ctx context.Context) error {
	const size, inFlight = 128, 256
	var sides []*side
	for _, queues := range []int{10_000, usualQueues} {
		next := l.sendSide(troupe, asyncSends, workload{synced, size, queues, inFlight})
		next.Name = fmt.Sprintf("%d queues", queues)
		sides = append(sides, next)
	}
	title := fmt.Sprintf("Send %d B round robin, %d in flight, sync flush", size, inFlight)
	return l.compare(ctx, title, l.repeats, sides, goal{figure: perSecond, against: sides[1], atLeast: 0.5})
}

// backlog is a running broker that holds a run's messages.
type backlog struct {
	*broker
	run *load.Run
}

// fill sends count messages to a new topic.
func (b *broker) fill(ctx context.Context, size int, count uint64) (backlog, error) {
	const topic = "backlog"
	filled := backlog{b, load.NewRun(topic, size)}
	return filled, b.use(ctx, "", func(driver load.Driver) error {
		if err := driver.CreateTopic(ctx, topic, usualQueues); err != nil {
			return err
		}
		_, err := sendAll(ctx, filled.run, driver, load.Pace{InFlight: fillInFlight, Count: count})
		return err
	})
}

// reading is Driver.Read or Driver.Consume.
type reading func(load.Driver, context.Context, string, func([]byte)) error

func (b backlog) measure(ctx context.Context, m mode, read reading) (figures []figure, err error) {
	err = b.use(ctx, m, func(driver load.Driver) error {
		var received load.Received
		used, err := b.meter(func() (err error) {
			received, err = b.run.ReadBack(ctx, func(ctx context.Context, topic string, receive func([]byte)) error {
				return read(driver, ctx, topic, receive)
			})
			return err
		})
		figures = throughputFigures(received.Throughput, used)
		return err
	})
	return figures, err
}

// side reads the backlog once in each mode, which also warms the broker up, and keeps the fastest.
func (b backlog) side(ctx context.Context, read reading, modes ...mode) (*side, error) {
	if len(modes) == 0 {
		modes = []mode{""}
	}
	m, err := fastest(modes, func(m mode) ([]figure, error) { return b.measure(ctx, m, read) })
	return &side{Name: sideName(b.system, m), measure: func(ctx context.Context) ([]figure, error) {
		return b.measure(ctx, m, read)
	}}, err
}

func (l *lab) readCase(ctx context.Context) error {
	for _, size := range bodySizes {
		if err := l.compareReads(ctx, size, max(1, uint64(l.duration.Seconds()*backlogRate))); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) compareReads(ctx context.Context, size int, count uint64) error {
	var readers, consumers []*side
	for _, s := range []*system{troupe, jetStream} {
		b, err := l.start(ctx, s, written)
		if err != nil {
			return err
		}
		defer b.discard()
		filled, err := b.fill(ctx, size, count)
		if err != nil {
			return err
		}
		reader, err := filled.side(ctx, load.Driver.Read, s.readModes...)
		if err != nil {
			return err
		}
		readers = append(readers, reader)
		for _, m := range s.ackModes {
			consumers = append(consumers, &side{Name: sideName(s, m), measure: func(ctx context.Context) ([]figure, error) {
				return filled.measure(ctx, m, load.Driver.Consume)
			}})
		}
	}
	if err := l.compare(ctx, fmt.Sprintf("Read a backlog of %d × %d B", count, size), l.repeats, readers, twiceEach(readers)...); err != nil {
		return err
	}
	title := fmt.Sprintf("Consume and acknowledge %d × %d B, async flush", count, size)
	return l.compare(ctx, title, l.repeats, consumers, twiceEach(consumers)...)
}

// twiceEach asks the first side for twice the throughput of each other one.
func twiceEach(sides []*side) (goals []goal) {
	for _, other := range sides[1:] {
		goals = append(goals, goal{figure: perSecond, against: other, atLeast: 2})
	}
	return goals
}
