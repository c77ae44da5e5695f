package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/troupemq/troupe/client/internal/link"
	"github.com/troupemq/troupe/messages"
)

// PartialError names the broker groups that a call failed in. What it returns with this error comes from
// the others, and a change has been made in the others.
type PartialError struct {
	Failures []BrokerFailure
}

// BrokerFailure is why one broker group could not serve a call.
type BrokerFailure struct {
	Broker string
	Err    error
}

func (e *PartialError) Error() string {
	lines := make([]string, len(e.Failures))
	for i, failure := range e.Failures {
		lines[i] = fmt.Sprintf("%s: %v", failure.Broker, failure.Err)
	}
	return strings.Join(lines, "\n")
}

// Unwrap lets errors.Is match any of the failures.
func (e *PartialError) Unwrap() []error {
	causes := make([]error, len(e.Failures))
	for i, failure := range e.Failures {
		causes[i] = failure.Err
	}
	return causes
}

// IsPartial reports whether what came with the error is worth showing, as long as the error is shown too.
func IsPartial(err error) bool {
	_, partial := errors.AsType[*PartialError](err)
	return partial
}

// Elapsed is a duration that JSON holds as a number of seconds.
type Elapsed struct{ time.Duration }

// MarshalJSON implements json.Marshaler.
func (e Elapsed) MarshalJSON() ([]byte, error) { return json.Marshal(float64(e.Milliseconds()) / 1000) }

// UnmarshalJSON implements json.Unmarshaler.
func (e *Elapsed) UnmarshalJSON(text []byte) error {
	var seconds float64
	err := json.Unmarshal(text, &seconds)
	e.Duration = time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
	return err
}

func elapsedMs(ms int64) Elapsed { return Elapsed{time.Duration(max(ms, 0)) * time.Millisecond} }

// timeAtMs maps the wire's "no time" to Go's.
func timeAtMs(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

func (c *Client) brokerCount() int { return max(len(c.link.Brokers()), 1) }

func (c *Client) brokerName(number int) string {
	if brokers := c.link.Brokers(); number < len(brokers) {
		return brokers[number].Name
	}
	return fmt.Sprintf("broker group %d", number)
}

// onBrokers runs a function for each of so many broker groups at once. Its error is nil or a *PartialError.
func (c *Client) onBrokers(count int, run func(broker int) error) error {
	errs := make([]error, count)
	var running sync.WaitGroup
	for broker := range errs {
		running.Go(func() { errs[broker] = run(broker) })
	}
	running.Wait()
	return c.partial(errs)
}

// partial takes each broker group's error.
func (c *Client) partial(errs []error) error {
	var failures []BrokerFailure
	for broker, err := range errs {
		if err != nil {
			failures = append(failures, BrokerFailure{c.brokerName(broker), err})
		}
	}
	if failures == nil {
		return nil
	}
	return &PartialError{failures}
}

// askAdmin also reports whether an attempt whose answer was lost may have taken effect.
func (c *Client) askAdmin(ctx context.Context, broker int, request *messages.AdminRequest) (reply *messages.AdminReply, uncertain bool, err error) {
	asked, err := c.ask(ctx, link.Leader, &messages.Request{Broker: uint32(broker), Body: &messages.Request_Admin{Admin: request}})
	return asked.GetAdmin(), asked.Uncertain, err
}

// Overview is everything about a cluster's nodes, topics and groups, short of single queues.
type Overview struct {
	Cluster Cluster
	Topics  []Topic
	Groups  []GroupInfo
	// Missing has the broker groups that Topics and Groups leave out.
	Missing []BrokerFailure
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
		if partial, ok := errors.AsType[*PartialError](err); ok {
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
