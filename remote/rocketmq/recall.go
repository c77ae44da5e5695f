package rocketmq

import (
	"encoding/base64"
	"fmt"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

func init() { serve(recall, wire.RecallMessage) }

// recallHandle names a delayed message. The Java client reads the broker's name from it, so it has
// RocketMQ's form, with the ticket in place of a time.
type recallHandle struct {
	topic, broker string
	ticket        uint64
	id            string
}

const recallFormat = "v1 %s %s %d %s"

func (h recallHandle) String() string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, recallFormat, h.topic, h.broker, h.ticket, h.id))
}

func parseRecallHandle(encoded string) (h recallHandle, err error) {
	decoded, err := base64.URLEncoding.DecodeString(encoded)
	if err == nil {
		_, err = fmt.Sscanf(text(decoded), recallFormat, &h.topic, &h.broker, &h.ticket, &h.id)
	}
	if err != nil {
		return h, messages.Fail(messages.Code_CODE_BAD_REQUEST, "%.100q is not a recall handle of this broker's", encoded)
	}
	return h, nil
}

func recall(c *call) (*wire.Command, error) {
	handle, err := parseRecallHandle(c.Fields.Text("recallHandle"))
	if err != nil {
		return nil, err
	}
	if topic := c.Fields.Text("topic"); topic != handle.topic {
		return nil, messages.Fail(messages.Code_CODE_BAD_REQUEST, "the recall handle is for topic %q, not %q", handle.topic, topic)
	}
	cancel := &messages.CancelDelay{Topic: handle.topic, Ticket: handle.ticket, Id: handle.id}
	if _, err := c.ask(&messages.Request{Body: &messages.Request_CancelDelay{CancelDelay: cancel}}); err != nil {
		return nil, err
	}
	return withFields(wire.Fields{}.With("msgId", handle.id))
}
