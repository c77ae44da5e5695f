package client

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
)

// application is the user's code that a consumer runs: a handler of either kind, within its hooks.
type application struct {
	single    Handler
	batch     BatchHandler
	batchSize int
	hooks     []ConsumeHook
	log       *slog.Logger
}

func (a *application) check() error {
	if a.single == nil && a.batch == nil || a.batchSize < 1 {
		return invalid("the handler is nil or its batch size is below 1")
	}
	return nil
}

// countFailed returns how many of a batch's unfinished messages fail. The rest come again uncounted.
func countFailed(unfinished int, f *failure, ordered bool) int {
	switch {
	case f == nil:
		return 0
	case f.permanent || ordered:
		return min(unfinished, 1)
	}
	return unfinished
}

// handle returns an error if and only if a message is left unfinished.
func (a *application) handle(parent context.Context, deliveries []*Delivery) (finished int, err error) {
	if len(a.hooks) == 0 {
		return a.call(parent, parent, deliveries)
	}
	defer a.survive(deliveries[0].Topic, &finished, &err)
	ctx, ends := parent, make([][]func(error), len(deliveries))
	for i, delivery := range deliveries {
		ctx = parent
		for _, hook := range a.hooks {
			var end func(error)
			if ctx, end = hook(ctx, delivery); end != nil {
				ends[i] = append(ends[i], end)
			}
		}
	}
	finished, err = a.call(parent, ctx, deliveries)
	for i := range ends {
		for _, end := range slices.Backward(ends[i]) {
			if i < finished {
				end(nil)
			} else {
				end(err)
			}
		}
	}
	return finished, err
}

// call gives a batch the parent context, since the hooks have made one for each message.
func (a *application) call(parent, hooked context.Context, deliveries []*Delivery) (finished int, err error) {
	defer a.survive(deliveries[0].Topic, &finished, &err)
	if a.single != nil {
		if err := a.single(hooked, deliveries[0]); err != nil {
			return 0, err
		}
		return 1, nil
	}
	size := len(deliveries)
	switch finished, err = a.batch(parent, deliveries); {
	case finished < 0 || finished > size:
		return 0, fmt.Errorf("the handler says that it finished %d of %d messages", finished, size)
	case finished == size && err != nil:
		return 0, err // Which message failed is unknown, so none may count as done.
	case finished < size && err == nil:
		return finished, fmt.Errorf("the handler finished only %d of %d messages", finished, size)
	}
	return finished, err
}

func (a *application) survive(topic string, finished *int, err *error) {
	if reason := recover(); reason != nil {
		*finished, *err = 0, fmt.Errorf("panic: %v", reason)
		a.log.Error("a handler panicked", "topic", topic, "reason", reason, "stack", string(debug.Stack()))
	}
}
