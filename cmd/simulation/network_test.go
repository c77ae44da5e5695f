package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/troupemq/troupe/messages"
)

// clientAddress is in the PIDs of the clients, which no partition cuts off: they can always reach a deposed leader.
const clientAddress = "client"

const maxPacketDelay = time.Second

type link struct{ from, to string }

type packet struct {
	from    string
	to      *actor.PID
	message proto.Message
}

// network loses, repeats, delays and so reorders messages.
type network struct {
	cut map[link]bool
	// loss, repeats and delays are the chances of each for a message.
	loss, repeats, delays float64
	// outbox has what the current step has sent, and is guarded by the scheduler's lock.
	outbox []packet
}

// socket is every remote actor, as a machine sees it.
type socket struct{ *machine }

func (socket) SendSystemMessage(*actor.PID, any) {}
func (socket) Stop(*actor.PID)                   {}

func (s socket) SendUserMessage(to *actor.PID, message any) {
	p := s.process
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dead {
		return
	}
	switch message := message.(type) {
	case *messages.Replies:
		for _, reply := range message.Replies {
			p.answer(to, reply)
		}
	case *messages.Reply:
		p.answer(to, message)
	case proto.Message:
		if _, raft := message.(*messages.RaftMessage); raft {
			p.checkAddressee(to.Address)
		}
		p.outbox = append(p.outbox, packet{s.name, to, message})
	}
}

func (p *process) answer(to *actor.PID, reply *messages.Reply) {
	delete(p.owed, call{to.Id, reply.Id})
	p.outbox = append(p.outbox, packet{p.name(), to, p.withRecords(reply)})
}

// withRecords reads a reply's spans, as a connection does.
func (p *process) withRecords(reply *messages.Reply) *messages.Reply {
	if reply = proto.CloneOf(reply); len(reply.Spans) == 0 {
		return reply
	}
	replica := p.group
	if replica == nil || replica.ReadSpans(reply.Spans, func(parts [][]byte) error { reply.Records = slices.Concat(parts...); return nil }) != nil {
		return &messages.Reply{Id: reply.Id, Failure: messages.Fail(messages.Code_CODE_UNAVAILABLE, "the replica has stopped")}
	}
	return reply
}

// transmit sends the outbox on its way.
func (w *world) transmit() {
	slices.SortStableFunc(w.outbox, func(a, b packet) int {
		return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to.Address, b.to.Address), cmp.Compare(a.to.Id, b.to.Id))
	})
	for _, p := range w.outbox {
		switch reply, _ := p.message.(*messages.Reply); {
		case p.to.Address == clientAddress:
			w.carry(func() { w.clients[p.to.Id].receive(reply) })
		case !w.cut[link{p.from, p.to.Address}]:
			w.carry(func() { w.after(w.distanceOf(link{p.from, p.to.Address}), func() { w.deliver(p) }) })
			if w.chance(w.repeats) {
				w.after(w.upTo(2*time.Second), func() { w.deliver(p) })
			}
		}
	}
	w.outbox = w.outbox[:0]
}

func (w *world) carry(arrive func()) {
	switch {
	case w.chance(w.loss):
	case w.chance(w.delays):
		w.after(w.upTo(maxPacketDelay), arrive)
	default:
		w.after(w.plan.latency+w.upTo(w.plan.latency/4), arrive)
	}
}

func (w *world) deliver(p packet) {
	for _, n := range w.nodes {
		if system := n.machine.system; n.name() == p.to.Address && n.up() != nil {
			system.Send(system.NewLocalPID(p.to.Id), transmitted(p.message))
		}
	}
}

// transmitted copies a message as a socket would. It panics on one that messages/proto/fast.txt gives no codec.
func transmitted(message proto.Message) proto.Message {
	type codec interface {
		MarshalVT() ([]byte, error)
		UnmarshalVT([]byte) error
	}
	received := message.ProtoReflect().New().Interface()
	encoded, err := message.(codec).MarshalVT()
	if err == nil {
		err = received.(codec).UnmarshalVT(encoded)
	}
	if err != nil {
		panic(err)
	}
	return received
}
