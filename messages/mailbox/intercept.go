package mailbox

import (
	"context"

	"google.golang.org/protobuf/proto"
)

type interceptKey struct{}

// WithIntercept returns a context for client.Dial that sets Options.Intercept for the client's actors. It lets
// fault experiments reach them without an option in the client's API.
func WithIntercept(ctx context.Context, intercept func(kind string, message proto.Message)) context.Context {
	return context.WithValue(ctx, interceptKey{}, intercept)
}

// InterceptOf returns the context's intercept, or nil.
func InterceptOf(ctx context.Context) func(kind string, message proto.Message) {
	intercept, _ := ctx.Value(interceptKey{}).(func(string, proto.Message))
	return intercept
}
