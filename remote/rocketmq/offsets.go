package rocketmq

import (
	"math"
	"time"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

const (
	// commitDelay gathers the commits that come with every pull, which would each cost a sync of the log.
	commitDelay = 200 * time.Millisecond
	maxCursors  = 2 * messages.MaxQueues
)

func init() {
	inline(updateOffset, wire.UpdateOffset)
	serve(queryOffset, wire.QueryConsumerOffset)
	serve(findOffset, wire.SearchOffset, wire.GetMaxOffset, wire.GetMinOffset)
}

type queueName struct {
	topic string
	queue uint32
}

// cursor is what a session knows of a group's place in a queue.
type cursor struct {
	group *group
	queueName

	// The session's lock guards the rest.
	generation uint64
	// commit is the latest that a pull has carried; held says that it has yet to be sent.
	commit *messages.GuestOffset
	held   bool
}

func (s *session) cursorInline(fields wire.Fields, queueID int64) (*cursor, error) {
	found, err := s.topicInline(fields.Get("topic"), nil)
	if err != nil {
		return nil, err
	}
	queue, err := found.queue(queueID)
	if err != nil {
		return nil, err
	}
	return s.cursor(fields.Get("consumerGroup"), queueName{found.name, queue})
}

func (s *session) cursor(groupName []byte, name queueName) (*cursor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.group(groupName)
	if err != nil {
		return nil, err
	}
	if g.cursors[name] == nil {
		if s.cursors == maxCursors {
			return nil, messages.Fail(messages.Code_CODE_LIMIT, "this connection has reached its limit of %d queues read", maxCursors)
		}
		s.cursors++
		g.cursors[name] = &cursor{group: g, queueName: name}
	}
	return g.cursors[name], nil
}

// at needs the session's lock.
func (c *cursor) at(offset uint64) *messages.GuestOffset {
	return &messages.GuestOffset{Topic: c.topic, Queue: c.queue, Offset: &offset, Generation: c.generation}
}

// holdCommit needs the session's lock.
func (s *session) holdCommit(c *cursor, offset uint64) {
	switch {
	case c.held:
		*c.commit.Offset, c.commit.Generation = offset, c.generation
	case c.commit == nil || c.commit.GetOffset() != offset:
		if len(s.held) == 0 {
			time.AfterFunc(commitDelay, s.sendHeldCommits)
		}
		c.commit, c.held, s.held = c.at(offset), true, append(s.held, c)
	}
}

// sendHeldCommits keeps the lock while it submits, so that nothing which it has taken can be overtaken.
func (s *session) sendHeldCommits() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.held {
		if c.held {
			c.held = false
			s.tell(s.guestRequest(c.group, &messages.GuestRequest{Kind: &messages.GuestRequest_Store{Store: c.commit}}))
		}
	}
	s.held = nil
}

func updateOffset(s *session, command *wire.Command) error {
	fields := numbers{fields: command.Fields}
	queueID, offset := fields.required("queueId"), fields.required("commitOffset")
	if fields.err != nil {
		return fields.err
	}
	if offset < 0 {
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "the offset %d is negative", offset)
	}
	c, err := s.cursorInline(command.Fields, queueID)
	if err != nil {
		return err
	}
	s.mu.Lock()
	c.held, c.commit = false, nil
	request := s.guestRequest(c.group, &messages.GuestRequest{Kind: &messages.GuestRequest_Store{Store: c.at(uint64(offset))}})
	s.mu.Unlock()
	s.socket.Submit(s.await(request, outcome(command.Header)))
	return nil
}

// queryOffset hangs up on any passing failure, which Java 4 would take for "no offset" and skip to the queue's end.
func queryOffset(c *call) (*wire.Command, error) {
	c.sendHeldCommits()
	found, err := c.storedOffset()
	switch code := messages.CodeOf(err); {
	case code.Retryable() || code == messages.Code_CODE_QUEUE_NOT_FOUND || code == messages.Code_CODE_LIMIT:
		return nil, errHangUp
	case err != nil:
		return nil, err
	case found.Offset == nil:
		return &wire.Command{Header: wire.Header{Code: wire.QueryNotFound}, Remark: "the group has no offset in this queue"}, nil
	}
	return withFields(wire.Fields{}.WithInt("offset", int64(*found.Offset)))
}

func (c *call) storedOffset() (*messages.GuestOffset, error) {
	topic, queue, err := c.queue()
	if err != nil {
		return nil, err
	}
	at, err := c.cursor(c.Fields.Get("consumerGroup"), queueName{topic, queue})
	if err != nil {
		return nil, err
	}
	reply, err := c.askAsGuest(at.group.name, &messages.GuestRequest{Kind: &messages.GuestRequest_Query{Query: &messages.GuestOffset{Topic: topic, Queue: queue}}})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	at.generation = reply.Offset.Generation
	return reply.Offset, nil
}

func findOffset(c *call) (*wire.Command, error) {
	topic, queue, err := c.queue()
	if err != nil {
		return nil, err
	}
	find, upper := &messages.FindOffset{Topic: topic, Queue: queue}, c.Fields.Text("boundaryType") == "UPPER"
	if c.Code == wire.SearchOffset {
		if find.TimeMs, err = c.Fields.Int("timestamp"); err != nil {
			return nil, err
		}
		if upper && find.TimeMs < math.MaxInt64 {
			find.TimeMs++
		}
	}
	reply, err := c.ask(&messages.Request{Body: &messages.Request_FindOffset{FindOffset: find}})
	if err != nil {
		return nil, err
	}
	found := reply.GetFoundOffset()
	switch {
	case c.Code == wire.GetMaxOffset:
		found.Offset = found.MaxOffset
	case c.Code == wire.GetMinOffset:
		found.Offset = found.MinOffset
	case upper && found.Offset > found.MinOffset: // The last message at or before the time.
		found.Offset--
	}
	return withFields(wire.Fields{}.WithInt("offset", int64(found.Offset)))
}
