package rocketmq

import (
	"github.com/troupemq/troupe/remote/internal/errand"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

func init() { serve(recall, wire.RecallMessage) }

func recall(c *call) (*wire.Command, error) {
	handle, err := errand.ParseRecallHandle(c.Fields.Text("recallHandle"), c.Fields.Text("topic"))
	if err != nil {
		return nil, err
	}
	if _, err := c.ask(handle.Request(c.broker)); err != nil {
		return nil, err
	}
	return withFields(wire.Fields{}.With("msgId", handle.ID))
}
