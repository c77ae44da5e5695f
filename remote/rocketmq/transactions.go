package rocketmq

import (
	"context"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/internal/errand"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

// innerProducer is the group that every Java client has for its own sends.
const innerProducer = "CLIENT_INNER_PRODUCER"

var outcomes = map[int64]messages.Outcome{8: messages.Outcome_OUTCOME_COMMIT, 12: messages.Outcome_OUTCOME_ROLLBACK}

func init() { inline(endTransaction, wire.EndTransaction) }

// endTransaction is inline because it is one-way: the client may close the connection right after it.
func endTransaction(s *session, command *wire.Command) error {
	fields := numbers{fields: command.Fields}
	end := &messages.EndTransaction{
		Ticket: new(uint64(fields.required("tranStateTableOffset"))), Position: uint64(fields.required("commitLogOffset")),
		Outcome: outcomes[fields.required("commitOrRollback")], ProducerGroup: text(command.Fields.Get("producerGroup")),
	}
	if fields.err == nil {
		request := &messages.Request{Broker: s.broker, Body: &messages.Request_EndTransaction{EndTransaction: end}}
		s.batch = append(s.batch, s.await(request, outcome(command.Header)))
	}
	return fields.err
}

// watchChecks passes a producer group's check-backs to the client.
func (s *session) watchChecks(group string) {
	if group == innerProducer || messages.CheckGroup(group) != nil {
		return
	}
	s.watch(watcherName{"checks", group}, func(ctx context.Context) {
		s.poll(ctx, func() *messages.Request {
			poll := &messages.PollChecks{ProducerGroup: group, WaitMs: errand.PollMs}
			return &messages.Request{Broker: s.broker, Body: &messages.Request_PollChecks{PollChecks: poll}}
		}, func(reply *messages.Reply) {
			for half := range messages.Records(reply.Records) {
				s.pushCheck(half)
			}
		})
	})
}

func (s *session) pushCheck(half messages.Record) {
	id := string(half.Properties().Get(messages.PropertyID))
	s.push(wire.CheckTransaction, wire.Fields{}.
		WithInt("tranStateTableOffset", int64(half.Offset())).WithInt("commitLogOffset", int64(half.Position())).
		With("msgId", id).With("transactionId", id).With("topic", string(half.Topic())).With("bname", s.brokerName()).
		With("offsetMsgId", string(messages.AppendOffsetID(nil, half.StoreHost(), half.Position()))), half)
}
