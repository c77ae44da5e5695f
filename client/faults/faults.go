// Package faults lets fault experiments reach into a client's actors. Applications have no use for it.
package faults

import (
	"context"

	"google.golang.org/protobuf/proto"
)

// Intercept runs in an actor before each message, and may panic or stall. The kinds are "Producer",
// "Rebalancer" and "ProcessQueue".
type Intercept func(kind string, message proto.Message)

type interceptKey struct{}

// WithIntercept returns a context for client.Dial that makes the client's actors run intercept.
func WithIntercept(ctx context.Context, intercept Intercept) context.Context {
	return context.WithValue(ctx, interceptKey{}, intercept)
}

// InterceptOf returns the context's intercept, or nil.
func InterceptOf(ctx context.Context) Intercept {
	intercept, _ := ctx.Value(interceptKey{}).(Intercept)
	return intercept
}
