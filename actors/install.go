package actors

import (
	"errors"
	"io"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store"
)

var errTransferEnded = errors.New("the snapshot's transfer has ended")

// snapshotReceiver stages a snapshot beside the running store, and has the supervisor install it.
type snapshotReceiver struct {
	*BrokerGroup
	sender   *actor.PID
	sequence uint64
	stream   *io.PipeWriter
	staging  chan staging
	// answered is the latest chunk's sender, and answer what it was told.
	answered *actor.PID
	answer   *messages.SnapshotAck
}

type staging struct {
	staged *store.Staged
	err    error
}

// installation is a staged snapshot on its way to the supervisor.
type installation struct {
	*store.Staged
	done chan error
}

func (r *snapshotReceiver) Receive(ctx actor.Context) {
	switch chunk := ctx.Message().(type) {
	case *messages.SnapshotChunk:
		if chunk.Sender.Equal(r.answered) && chunk.Sequence <= r.answer.Sequence && chunk.Sequence > 1 {
			r.system.Send(chunk.Sender, r.answer) // A duplicate, or its answer was lost.
			return
		}
		done, err := r.take(chunk)
		if err != nil {
			r.abandon()
		}
		r.answered, r.answer = chunk.Sender, &messages.SnapshotAck{Sequence: chunk.Sequence, Done: done, Failure: failureText(err)}
		r.system.Send(chunk.Sender, r.answer)
	case *actor.Stopping, *actor.Restarting:
		r.abandon()
	}
}

func (r *snapshotReceiver) take(chunk *messages.SnapshotChunk) (done bool, err error) {
	current := r.Current()
	switch {
	case current == nil || chunk.Replica != r.identity.Id || chunk.Epoch != r.Report().Epoch:
		return false, errors.New("the replica that the snapshot is for is not running here")
	case chunk.Sequence == 1 && reaches(current.store, store.Mark{Index: chunk.Index, Term: chunk.Term}):
		return true, nil
	case chunk.Sequence == 1:
		r.begin(chunk.Sender)
	case r.stream == nil || !chunk.Sender.Equal(r.sender) || chunk.Sequence != r.sequence+1:
		return false, errTransferEnded
	}
	r.sequence = chunk.Sequence
	if len(chunk.Data) > 0 {
		if _, err := r.stream.Write(chunk.Data); err != nil {
			return false, err
		}
	}
	if !chunk.Last {
		return false, nil
	}
	return true, r.install()
}

// reaches reports whether a log already has a committed entry. Such a log must not be replaced: it may
// have acknowledged later ones.
func reaches(log *store.Store, mark store.Mark) bool {
	term, known := log.Term(mark.Index)
	return log.Commit() >= mark.Index || known && term == mark.Term
}

func (r *snapshotReceiver) begin(sender *actor.PID) {
	r.abandon()
	reader, writer := io.Pipe()
	result := make(chan staging, 1)
	r.sender, r.stream, r.staging = sender, writer, result
	go func() {
		staged, err := store.StageSnapshot(r.config.Store, reader)
		_ = reader.CloseWithError(err)
		result <- staging{staged, err}
	}()
}

func (r *snapshotReceiver) end(cause error) staging {
	_ = r.stream.CloseWithError(cause)
	r.stream = nil
	return <-r.staging
}

func (r *snapshotReceiver) abandon() {
	if r.stream == nil {
		return
	}
	if result := r.end(errTransferEnded); result.err == nil {
		must(result.staged.Discard())
	}
}

func (r *snapshotReceiver) install() error {
	result := r.end(nil)
	if result.err != nil {
		return result.err
	}
	pending := &installation{Staged: result.staged, done: make(chan error, 1)}
	r.installation.Store(pending)
	r.system.Send(r.supervisor, &messages.Reopen{Install: true})
	select {
	case err := <-pending.done:
		return err
	case <-time.After(time.Minute):
		return errors.New("the replica did not stop for the snapshot")
	}
}
