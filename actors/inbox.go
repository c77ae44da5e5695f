package actors

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/compress"
)

// inbox is where the replies to one client meet its polls. A reply that finds no poll waits with its
// own request unanswered, so the repliers' credits bound what an inbox holds.
type inbox struct {
	grain
	clientID       string
	polls, replies polls
	// latest is the connection of the latest poll. Only its polls get replies: an earlier one may have died
	// with its node, which nobody reports.
	latest *actor.PID
	// handed has the replies that went to a poll of handedTo, which may have died unreported too. Its next poll
	// shows that they arrived. A poll from elsewhere gets them again, and a requester takes only the first.
	handed   polls
	handedTo *actor.PID
}

func (b *inbox) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *messages.Request:
		b.used = true
		b.serve(message)
	case *messages.Alarm:
		b.idleStep(b.alarm.rang(), len(b.polls)+len(b.replies)+len(b.handed) > 0)
		b.handed.expire(&b.alarm, b.succeed)
		b.replies.expire(&b.alarm, b.undelivered)
	case *actor.Started:
		b.start(ctx.Self(), nil)
	case *actor.Stopping, *actor.Restarting:
		b.stop(ctx, slices.Concat(b.polls.requests(), b.handed.requests(), b.replies.requests()))
		return
	default:
		return
	}
	b.polls = slices.DeleteFunc(b.polls, func(poll parkedRequest) bool {
		takes := len(b.replies) > 0 && b.latest != nil && b.latest.Equal(poll.request.GetOrigin().GetReplyTo())
		if takes {
			b.handOver(poll.request)
		}
		return takes
	})
	b.polls.expire(&b.alarm, b.succeed)
}

func (b *inbox) serve(request *messages.Request) {
	switch poll := request.GetPollReplies(); {
	case poll.GetCancel():
		b.polls.cancel(request, b.succeed)
		if b.succeed(request); len(b.polls) > 0 && b.latest != nil && b.latest.Equal(request.GetOrigin().GetReplyTo()) {
			b.latest = b.polls[len(b.polls)-1].request.GetOrigin().GetReplyTo()
		}
	case poll != nil:
		b.latest = request.GetOrigin().GetReplyTo()
		b.polls.add(request, request.Wait())
		b.settleHanded()
	default:
		if err := checkReply(request.Records, b.config.MaxBodySize); err != nil {
			b.system.Refuse(request, err)
			return
		}
		b.replies.add(request, messages.ReplyWait)
		b.alarm.ringBy(b.replies[0].deadline)
	}
}

func checkReply(records []byte, maxBodySize int) error {
	record, rest, err := messages.CutRecord(records)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "a reply is one message, not several")
	}
	if err := checkRecord(record, string(record.Topic()), maxBodySize); err != nil {
		return err
	}
	return compress.Check(record.Body(), record.Flags())
}

func (b *inbox) handOver(poll *messages.Request) {
	var records []byte
	for len(b.replies) > 0 && len(records) < maxPollBytes {
		reply := b.replies.takeFirst()
		records, b.handed = append(records, reply.request.Records...), append(b.handed, reply)
	}
	b.handedTo = b.latest
	b.system.Reply(poll, &messages.Reply{Records: records})
}

func (b *inbox) settleHanded() {
	if samePID(b.handedTo, b.latest) {
		for _, reply := range b.handed {
			b.succeed(reply.request)
		}
	} else {
		b.replies = append(b.handed, b.replies...)
	}
	b.handed = nil
}

func (b *inbox) succeed(request *messages.Request) { b.system.Reply(request, &messages.Reply{}) }

func (b *inbox) undelivered(reply *messages.Request) {
	b.system.Refuse(reply, messages.Fail(messages.Code_CODE_NOT_FOUND, "client %q is not waiting for replies", b.clientID))
}
