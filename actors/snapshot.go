package actors

import (
	"errors"
	"io"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.etcd.io/raft/v3"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store"
)

const (
	snapshotChunkBytes = 1 << 20
	chunkTimeout       = 10 * time.Second
	// installTimeout allows for the receiver reading the whole snapshot again to check it.
	installTimeout = 30 * time.Minute
	// snapshotRetry keeps a replica that cannot take a snapshot from being sent one after another.
	snapshotRetry = time.Second
)

// sendSnapshot starts a transfer for a replica that the log no longer reaches. Raft only waits for its
// end: the receiver installs the files and restarts from them, and then answers probes like any follower.
func (r *replica) sendSnapshot(ctx actor.Context, id uint64) {
	to := r.peerPID(id)
	if to == nil || r.leadership == nil {
		r.raft.ReportSnapshot(id, raft.SnapshotFailure)
		return
	}
	head := &messages.SnapshotChunk{Replica: id, Epoch: r.epoch()}
	receiver, incarnation := actor.NewPID(to.Address, receiverName(r.config.Broker)), r.Incarnation
	props := r.system.Props(KindSnapshotSender, func() actor.Actor { return &snapshotSender{Incarnation: incarnation, to: receiver, head: head} })
	r.leadership.stopSnapshot(ctx, id)
	r.leadership.snapshots[id] = ctx.SpawnPrefix(props, KindSnapshotSender)
}

func (r *replica) snapshotSent(ctx actor.Context, sent *messages.SnapshotSent) {
	status := raft.SnapshotFinish
	if sent.Failed {
		status = raft.SnapshotFailure
	}
	if r.leadership != nil {
		r.leadership.stopSnapshot(ctx, sent.Replica)
		r.raft.ReportSnapshot(sent.Replica, status)
	}
}

func (l *leadership) stopSnapshot(ctx actor.Context, id uint64) {
	if sender := l.snapshots[id]; sender != nil {
		ctx.Stop(sender)
		delete(l.snapshots, id)
	}
}

// snapshotSender streams the newest checkpoint and its files, one acknowledged chunk at a time.
type snapshotSender struct {
	*Incarnation
	to *actor.PID
	// head has the fields that every chunk repeats.
	head     *messages.SnapshotChunk
	snapshot *store.Snapshot
	sequence uint64
	timeout  *time.Timer
	// unacked is sent again after twice as long each time, in case the receiver crashed on it or a message was lost.
	unacked     *messages.SnapshotChunk
	resend      alarm
	resendAt    time.Time
	resendAfter time.Duration
}

func (s *snapshotSender) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *actor.Started:
		s.timeout = s.system.After(chunkTimeout, s.replica, &messages.SnapshotSent{Replica: s.head.Replica, Failed: true})
		s.resend = alarm{system: s.system, to: ctx.Self()}
		var err error
		if s.snapshot, err = s.store.Snapshot(); err == nil {
			s.log.Info("sending a snapshot", "to", s.to.Address, "bytes", s.snapshot.Size)
			err = s.sendNext(ctx.Self())
		}
		s.check(err)
	case *messages.SnapshotAck:
		if message.Sequence != s.sequence || s.unacked == nil {
			return
		}
		switch s.unacked = nil; {
		case message.Failure != "":
			s.check(errors.New(message.Failure))
		case message.Done:
			s.system.Send(s.replica, &messages.SnapshotSent{Replica: s.head.Replica})
		default:
			s.check(s.sendNext(ctx.Self()))
		}
	case *messages.Alarm:
		if now := s.resend.rang(); s.unacked != nil && now.Before(s.resendAt) {
			s.resend.ringBy(s.resendAt)
		} else if s.unacked != nil {
			s.transmit(2 * s.resendAfter)
		}
	case *actor.Stopping, *actor.Restarting:
		s.timeout.Stop()
		s.resend.stop()
		if s.snapshot != nil {
			must(s.snapshot.Close())
		}
	}
}

func (s *snapshotSender) check(err error) {
	if err != nil {
		s.log.Warn("cannot send a snapshot", "to", s.to.Address, "error", err)
		s.timeout.Reset(snapshotRetry)
		s.system.Send(s.scrubber, &messages.DamageMet{}) // The receiver checks every entry, so damage here may be why.
	}
}

func (s *snapshotSender) sendNext(self *actor.PID) error {
	data := make([]byte, snapshotChunkBytes)
	size, err := io.ReadFull(s.snapshot, data)
	last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if err != nil && !last {
		return err
	}
	s.sequence++
	chunk := s.head.CloneVT()
	chunk.Sender, chunk.Sequence, chunk.Data, chunk.Last = self, s.sequence, data[:size], last
	chunk.Index, chunk.Term = s.snapshot.Mark.Index, s.snapshot.Mark.Term
	if s.timeout.Reset(chunkTimeout); last {
		s.timeout.Reset(installTimeout)
	}
	s.unacked = chunk
	s.transmit(snapshotRetry)
	return nil
}

func (s *snapshotSender) transmit(patience time.Duration) {
	s.system.Send(s.to, s.unacked)
	s.resendAfter, s.resendAt = patience, time.Now().Add(patience)
	s.resend.ringBy(s.resendAt)
}
