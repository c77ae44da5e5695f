package main

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cmd/internal/load"
	"github.com/troupemq/troupe/cmd/internal/localcluster"
)

// troupeCluster is a running cluster on the default settings, and a client of it.
type troupeCluster struct {
	*localcluster.Cluster
	driver *load.Troupe
}

// withCluster runs a new cluster for the length of work.
func (l *lab) withCluster(ctx context.Context, nodes, groups int, work func(troupeCluster) error) (err error) {
	options := localcluster.Options{
		Dir: filepath.Join(l.dir, l.unique("cluster")), Nodes: nodes, FreePorts: true, Flags: []string{"--broker-groups", strconv.Itoa(groups)},
	}
	if options.Executable, err = l.binary(ctx, "github.com/troupemq/troupe/cmd/troupe"); err != nil {
		return err
	}
	cluster, err := localcluster.New(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close(), os.RemoveAll(options.Dir)) }()
	c := troupeCluster{Cluster: cluster}
	for _, node := range c.Nodes {
		if l.profiles != "" {
			node.Flags = []string{"--cpu-profile", filepath.Join(l.profiles, filepath.Base(options.Dir)+"-"+node.Name+".prof")}
		}
		if err := node.Start(); err != nil {
			return err
		}
	}
	if _, err := c.settle(ctx); err != nil {
		return err
	}
	// Only the timeout ends a send, so that an election on an overloaded machine shows as slowness.
	patient, err := client.Dial(ctx, c.Addr(), client.WithTimeout(stallLimit), client.WithSendRetries(math.MaxInt32))
	if err != nil {
		return err
	}
	c.driver = &load.Troupe{Client: patient}
	return errors.Join(work(c), c.driver.Close())
}

// settle waits until nothing is pending and each group is led by the node that should lead it.
func (c troupeCluster) settle(ctx context.Context) (admin.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		seen, err := c.AwaitReady(ctx, nil)
		if err != nil || !slices.ContainsFunc(seen.Groups, func(g admin.BrokerGroup) bool { return g.Leader != g.PreferredLeader }) {
			return seen, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (c troupeCluster) pids() (pids []int) {
	for _, node := range c.Nodes {
		pids = append(pids, node.PID())
	}
	return pids
}

// meterEach returns what each process used during the work.
func meterEach(pids []int, work func() error) (costs []cost, err error) {
	if len(pids) == 0 {
		return nil, work()
	}
	own, err := meter(pids[0], func() (err error) {
		costs, err = meterEach(pids[1:], work)
		return err
	})
	return append(costs, own), err
}

// meterTogether adds up the costs of several processes.
func meterTogether(pids []int) func(func() error) (cost, error) {
	return func(work func() error) (sum cost, err error) {
		costs, err := meterEach(pids, work)
		for _, c := range costs {
			sum = cost{sum.cpu + c.cpu, sum.resident + c.resident, sum.private + c.private}
		}
		return sum, err
	}
}
