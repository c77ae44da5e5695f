package admin

import (
	"context"
	"errors"
	"sync"

	"github.com/troupemq/troupe/client"
)

// Overview is everything about a cluster's nodes, topics and groups, short of single queues.
type Overview struct {
	Cluster Cluster
	Topics  []client.Topic
	Groups  []Group
	// Missing has the broker groups that Topics and Groups leave out.
	Missing []client.BrokerFailure
}

// Overview describes the whole cluster. A broker group that does not answer is in Missing, and is no error.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	var overview Overview
	var clusterErr, topicsErr, groupsErr error
	var asking sync.WaitGroup
	asking.Go(func() { overview.Cluster, clusterErr = c.Cluster(ctx) })
	asking.Go(func() { overview.Topics, topicsErr = c.Topics(ctx) })
	asking.Go(func() { overview.Groups, groupsErr = c.Groups(ctx) })
	asking.Wait()
	named := map[string]bool{}
	for _, err := range []error{groupsErr, topicsErr} {
		if partial, ok := errors.AsType[*client.PartialError](err); ok {
			for _, failure := range partial.Failures {
				if !named[failure.Broker] {
					named[failure.Broker], overview.Missing = true, append(overview.Missing, failure)
				}
			}
		}
	}
	if clusterErr != nil {
		return overview, clusterErr
	}
	return overview, ctx.Err()
}
