package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/cmd/internal/load"
)

const (
	arrivalP50 = "p50 ms"
	arrivalP99 = "p99 ms"
	// steadyInFlight is roomy, so that the rate alone sets the load.
	steadyInFlight = 4096
	steadyDelay    = time.Second
)

// measureArrival sends at the fixed rate to a new topic, beside a reader, after a warm-up.
func (l *lab) measureArrival(ctx context.Context, driver load.Driver, size int, delay time.Duration) (load.Received, error) {
	topic := l.unique("steady")
	if err := driver.CreateTopic(ctx, topic, usualQueues); err != nil {
		return load.Received{}, err
	}
	pace := load.Pace{InFlight: steadyInFlight, Rate: l.rate, Duration: l.duration / 4, Delay: delay}
	if _, err := sendAll(ctx, load.NewRun(topic, size), driver, pace); err != nil {
		return load.Received{}, err
	}
	pace.Duration = l.duration
	sent, received, err := load.NewRun(topic, size).SendAndReceive(ctx, driver, pace)
	return received, cmp.Or(err, sent.Err())
}

func latencyFigures(l load.Latency) []figure {
	return []figure{millis(arrivalP50, l.P50), millis(arrivalP99, l.P99), millis("max ms", l.Max)}
}

func (l *lab) latencyCase(ctx context.Context) error {
	const size = 1024
	for _, d := range []durability{synced, written} {
		var sides []*side
		for _, s := range []*system{troupe, jetStream} {
			sides = append(sides, &side{Name: s.name, measure: func(ctx context.Context) (figures []figure, err error) {
				b, err := l.start(ctx, s, d)
				if err != nil {
					return nil, err
				}
				defer b.discard()
				err = b.use(ctx, "", func(driver load.Driver) error {
					received, err := l.measureArrival(ctx, driver, size, 0)
					figures = latencyFigures(received.Latency)
					return err
				})
				return figures, err
			}})
		}
		title := fmt.Sprintf("Send to arrival, %d B at %d a second, %s flush", size, l.rate, d)
		goals := []goal{{figure: arrivalP50, against: sides[1]}, {figure: arrivalP99, against: sides[1]}}
		if err := l.compare(ctx, title, l.repeats, sides, goals...); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) latenessCase(ctx context.Context) error { return l.compareLateness(ctx, 0) }

func (l *lab) delaysCase(ctx context.Context) error { return l.compareLateness(ctx, l.pending) }

// compareLateness counts from a delay after the send was due, so lateness includes the way to the broker
// and the way back.
func (l *lab) compareLateness(ctx context.Context, pending int) error {
	const size = 128
	b, err := l.start(ctx, troupe, synced)
	if err != nil {
		return err
	}
	defer b.discard()
	filling, err := b.meter(func() error { return addPendingDelays(ctx, b, size, pending) })
	if err != nil {
		return err
	}
	driver, err := dialTroupe(ctx, b.address, client.WithDelay(steadyDelay))
	if err != nil {
		return err
	}
	defer driver.Close()
	steady := &side{Name: troupe.name, measure: func(ctx context.Context) ([]figure, error) {
		var received load.Received
		used, err := b.meter(func() (err error) {
			received, err = l.measureArrival(ctx, driver, size, steadyDelay)
			return err
		})
		return append(latencyFigures(received.Latency), figure{"early", float64(received.Early)},
			figure{"duplicates", float64(received.Duplicates)}, mib(privateMiB, max(filling.private, used.private))), err
	}}
	goals := []goal{{figure: arrivalP99, under: 10}}
	if pending > 0 {
		goals = append(goals, goal{figure: privateMiB, under: 256})
	}
	title := fmt.Sprintf("Lateness of %v delays at %d a second, with %d others pending", steadyDelay, l.rate, pending)
	return l.compare(ctx, title, l.repeats, []*side{steady}, goals...)
}

// addPendingDelays spreads its messages over a hundred delays, from one hour to four days.
func addPendingDelays(ctx context.Context, b *broker, size, pending int) error {
	driver, err := dialTroupe(ctx, b.address)
	if err != nil {
		return err
	}
	defer driver.Close()
	for step := 100; step > 0; step-- {
		count := pending / step
		if pending -= count; count == 0 {
			continue
		}
		driver.Options = []client.SendOption{client.WithDelay(time.Duration(step) * time.Hour)}
		if _, err := sendAll(ctx, load.NewRun("pending", size), driver, load.Pace{InFlight: fillInFlight, Count: uint64(count)}); err != nil {
			return err
		}
	}
	return nil
}
