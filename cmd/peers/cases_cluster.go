package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/cmd/internal/load"
)

func (l *lab) replicatedCase(ctx context.Context) error {
	w := workload{synced, 1024, usualQueues, 256}
	ours := &side{Name: troupe.name + ", synced", measure: func(ctx context.Context) (figures []figure, err error) {
		err = l.withCluster(ctx, 3, 1, func(c troupeCluster) (err error) {
			figures, err = w.measure(ctx, c.driver, l.duration, meterTogether(c.pids()))
			return err
		})
		return figures, err
	}}
	m, err := fastest(jetStream.sendModes, func(m mode) ([]figure, error) { return l.measureJetStreamCluster(ctx, m, w, l.duration/3) })
	if err != nil {
		return err
	}
	theirs := &side{Name: sideName(jetStream, m) + ", not synced", measure: func(ctx context.Context) ([]figure, error) {
		return l.measureJetStreamCluster(ctx, m, w, l.duration)
	}}
	title := fmt.Sprintf("Send %d B to three replicas, %d in flight; costs are of all three", w.size, w.inFlight)
	return l.compare(ctx, title, l.repeats, []*side{ours, theirs}, goal{figure: perSecond, against: theirs, atLeast: 2})
}

const idleCPU = "busiest node's % of a core"

// idleCluster is a cluster that is given nothing to do.
type idleCluster struct {
	nodes, groups, queues int
	// used queues have each had a message.
	used bool
}

func (i idleCluster) String() string {
	name := fmt.Sprintf("nodes %d, groups %d, queues %d", i.nodes, i.groups, i.queues)
	if i.used {
		name += ", each used"
	}
	return name
}

// idleCase is measured once, since it takes so long to prepare.
func (l *lab) idleCase(ctx context.Context) error {
	for _, used := range []bool{false, true} {
		sides := []*side{l.idleSide(idleCluster{3, l.groups, l.idleQueues, used})}
		if err := l.compare(ctx, "An idle cluster", 1, sides, goal{figure: privateMiB}, goal{figure: idleCPU, under: 5}); err != nil {
			return err
		}
	}
	return nil
}

// sizingCase varies the nodes and the groups, to tell their costs apart.
func (l *lab) sizingCase(ctx context.Context) error {
	var sides []*side
	for _, shape := range []idleCluster{{3, 1, 1, false}, {9, 1, 1, false}, {3, l.groups, 1, false}, {9, l.groups, 1, false}} {
		sides = append(sides, l.idleSide(shape))
	}
	return l.compare(ctx, "Idle clusters of several shapes", 1, sides, goal{figure: privateMiB})
}

func (l *lab) idleSide(shape idleCluster) *side {
	return &side{Name: shape.String(), measure: func(ctx context.Context) (figures []figure, err error) {
		err = l.withCluster(ctx, shape.nodes, shape.groups, func(c troupeCluster) error {
			if err := shape.prepare(ctx, c); err != nil {
				return err
			}
			time.Sleep(4 * l.duration)
			figures, err = measureIdle(c.pids(), 16*l.duration)
			return err
		})
		return figures, err
	}}
}

func (i idleCluster) prepare(ctx context.Context, c troupeCluster) error {
	const topic = "idle"
	if err := c.driver.CreateTopic(ctx, topic, i.queues); err != nil || !i.used {
		return err
	}
	if _, err := sendAll(ctx, load.NewRun(topic, 128), c.driver, load.Pace{InFlight: fillInFlight, Count: uint64(i.queues)}); err != nil {
		return err
	}
	described, err := c.driver.Client.DescribeTopic(ctx, topic)
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(described.QueueDetails, func(q client.QueueDetail) bool { return q.MaxOffset == 0 }); at >= 0 {
		return fmt.Errorf("queue %d got no message", at)
	}
	_, err = c.settle(ctx)
	return err
}

func measureIdle(pids []int, window time.Duration) ([]figure, error) {
	started := time.Now()
	costs, err := meterEach(pids, func() error {
		time.Sleep(window)
		return nil
	})
	var most cost
	var total time.Duration
	for _, c := range costs {
		most.cpu, most.private, total = max(most.cpu, c.cpu), max(most.private, c.private), total+c.cpu
	}
	percent := 100 / time.Since(started).Seconds()
	return []figure{
		{idleCPU, most.cpu.Seconds() * percent}, {"mean %", total.Seconds() * percent / float64(len(pids))}, mib(privateMiB, most.private),
	}, err
}
