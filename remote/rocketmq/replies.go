package rocketmq

import (
	"context"
	"time"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/internal/errand"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

func init() { serve(sendReply, wire.SendReply, wire.SendReplyV2) }

// sendReply answers as a send does, though a reply is not stored.
func sendReply(c *call) (*wire.Command, error) {
	var header sendHeader
	if err := header.read(c.Command); err != nil {
		return nil, err
	}
	draft := header.draft(string(header.topic), c.Body, c.bornHost)
	if err := messages.CheckTopic(draft.Topic); err != nil {
		return nil, err
	}
	if err := checkProperties(draft.Properties); err != nil {
		return nil, err
	}
	send := &messages.SendReply{ClientId: text(draft.Properties.Get(messages.PropertyReplyTo))}
	if _, err := c.ask(&messages.Request{Records: messages.AppendRecord(nil, &draft), Body: &messages.Request_SendReply{SendReply: send}}); err != nil {
		return nil, err
	}
	id := string(messages.AppendOffsetID(nil, c.storeHost, 0))
	return withFields(wire.Fields{}.With("msgId", id).WithInt("queueId", max(header.queueID, 0)).WithInt("queueOffset", 0))
}

// watchReplies passes a requester's replies to the client.
func (s *session) watchReplies(clientID string) {
	if clientID == "" || len(clientID) > messages.MaxMemberID {
		return
	}
	s.watch(watcherName{"replies", clientID}, func(ctx context.Context) {
		s.poll(ctx, func() *messages.Request {
			return &messages.Request{Body: &messages.Request_PollReplies{PollReplies: &messages.PollReplies{ClientId: clientID, WaitMs: errand.PollMs}}}
		}, func(reply *messages.Reply) {
			for record := range messages.Records(reply.Records) {
				s.pushReply(record)
			}
		})
	})
}

func (s *session) pushReply(record messages.Record) {
	s.push(wire.PushReply, wire.Fields{}.
		With("producerGroup", innerProducer).With("topic", string(record.Topic())).WithInt("queueId", 0).
		With("defaultTopic", templateTopic).WithInt("defaultTopicQueueNums", 1).With("unitMode", "false").
		WithInt("sysFlag", int64(record.Flags())).WithInt("flag", int64(int32(record.UserFlag()))).WithInt("reconsumeTimes", 0).
		WithInt("bornTimestamp", record.BornMs()).With("bornHost", record.BornHost().AddrPort().String()).
		WithInt("storeTimestamp", time.Now().UnixMilli()).With("storeHost", s.storeHost.AddrPort().String()).
		With("properties", string(record.Properties())), record.Body())
}
