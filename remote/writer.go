package remote

import (
	"errors"
	"os"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/frame"
)

// outgoing is a reply or a pushed frame on its way to the socket.
type outgoing struct {
	reply  *messages.Reply
	pushed []byte
	cost   int
}

// replyWriter takes a socket's replies without blocking, as a frame.Writer does.
type replyWriter interface {
	Write(items ...outgoing) bool
	Close()
	Ended() <-chan struct{}
}

// encoder runs in a socket's writer, where waiting for the log's pages or for the client
// holds up no actor.
type encoder struct {
	socket     *Socket
	translator Translator
	records    [1][]byte
	failed     bool
}

func newWriter(socket *Socket, translator Translator) *frame.Writer[outgoing] {
	e := &encoder{socket: socket, translator: translator}
	return frame.NewWriter(socket.stream, frame.WriterOptions[outgoing]{
		Encode: e.encode, Done: e.done, Stall: socket.server.options.WriteTimeout, Schedule: socket.server.system.Schedule,
	})
}

func (e *encoder) encode(out *frame.Output, item outgoing) (err error) {
	defer e.socket.contain(&err)
	switch {
	case item.reply == nil:
		out.Add(item.pushed)
	case len(item.reply.Spans) > 0:
		err = e.encodeSpans(out, item.reply)
	default:
		e.records[0] = item.reply.Records
		err = e.translator.Encode(out, item.reply, e.records[:])
		e.records[0] = nil
	}
	if failure, ok := errors.AsType[*messages.Failure](err); ok {
		return e.translator.Encode(out, &messages.Reply{Id: item.reply.Id, Failure: failure}, nil)
	}
	return err
}

func (e *encoder) encodeSpans(out *frame.Output, reply *messages.Reply) error {
	var used bool
	var encodeErr error
	err := e.socket.server.broker.ReadSpans(reply.Broker, reply.Spans, func(parts [][]byte) error {
		used, encodeErr = true, e.translator.Encode(out, reply, parts)
		out.Release()
		return nil
	})
	switch {
	case err == nil:
		return encodeErr
	case used:
		// Some of the frame may be out, so this must not be taken for a failure that can still be sent.
		return errors.New("read the log: " + err.Error())
	}
	return messages.AsFailure(err, messages.Code_CODE_UNAVAILABLE)
}

func (e *encoder) done(items []outgoing, err error) {
	cost := 0
	for _, item := range items {
		cost += item.cost
	}
	e.socket.replies.add(-cost)
	if err == nil || e.failed {
		return
	}
	e.failed = true
	e.socket.stopReading()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		e.socket.server.noteSlowReader(e.socket)
	}
}

func (s *Server) noteSlowReader(socket *Socket) {
	s.metrics.slowReaders.Inc(1)
	s.system.Log.Warn("closed a connection that does not read its replies", "client", socket.conn.RemoteAddr())
}
