package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/mailbox"
)

// flight is the replies that wait for one log entry.
type flight struct {
	index  uint64
	since  time.Time
	askers []asker
}

// address is a PID as a map's key.
type address struct{ node, id string }

type asker struct {
	to *actor.PID
	// id repeats the reply's, which belongs to its receiver once sent.
	id    uint64
	reply *messages.Reply
}

func (f *flight) add(request *messages.Request, reply *messages.Reply) {
	to := request.GetOrigin().GetReplyTo()
	if to == nil {
		return
	}
	if f.askers == nil {
		f.since, f.askers = time.Now(), make([]asker, 0, 8)
	}
	reply.Id = request.Id
	f.askers = append(f.askers, asker{to: to, id: request.Id, reply: reply})
}

// answers groups the replies by connection, so that each takes one message and one write.
func (f *flight) answers() *messages.Answers {
	answers := &messages.Answers{}
	byAddress := map[address]*messages.Replies{}
	for _, asker := range f.askers {
		key := address{asker.to.Address, asker.to.Id}
		replies := byAddress[key]
		if replies == nil {
			replies = &messages.Replies{}
			byAddress[key] = replies
			answers.Answers = append(answers.Answers, &messages.Answer{To: asker.to, Replies: replies})
		}
		replies.Replies = append(replies.Replies, asker.reply)
	}
	return answers
}

func (f *flight) fail(system *mailbox.System, failure *messages.Failure) {
	for _, asker := range f.askers {
		system.Send(asker.to, &messages.Reply{Id: asker.id, Failure: failure})
	}
}
