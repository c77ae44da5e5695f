package simulation

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/kinds"
	"github.com/troupemq/troupe/store/disk"
)

// observer sees every message that an actor takes. It digests them, and checks what clients cannot see.
type observer struct {
	trace  io.Writer
	digest *xxhash.Digest
	// counts says how often each thing happened, which shows that the seeds reach it.
	counts map[string]int

	leaders map[uint64]string
	// entries has the digest of each entry that was applied, and states the state after some, by index.
	entries map[uint64]uint64
	states  map[uint64]*messages.StateImage
	// diverged is the node whose state a scenario has made to differ.
	diverged *node
	// retried has each failed message's offset in the retry queue.
	retried map[int]uint64
	// level is the latest that was logged.
	level    messages.Level
	auditors auditors
	// logMisled says that the latest entry has a wrong clock's time.
	logMisled bool

	logMu      sync.Mutex
	violations []string
}

type outcome struct {
	digest     uint64
	violations []string
	counts     map[string]int
}

func newObserver(trace io.Writer) observer {
	return observer{
		trace: trace, digest: xxhash.New(), counts: map[string]int{}, retried: map[int]uint64{}, auditors: auditors{wants: map[string]string{}},
		leaders: map[uint64]string{}, entries: map[uint64]uint64{}, states: map[uint64]*messages.StateImage{},
	}
}

func (w *world) result() outcome {
	w.counts["sends"], w.counts["deliveries"], w.counts["leases"] = len(w.history.Sends), len(w.history.Deliveries), len(w.history.Grants)
	w.counts["elections"], w.counts["seconds"] = len(w.leaders), int(w.now/time.Second)
	return outcome{w.digest.Sum64(), w.violations, w.counts}
}

func (w *world) note(format string, args ...any) {
	if w.trace != nil {
		w.logMu.Lock()
		defer w.logMu.Unlock()
		_, _ = fmt.Fprintf(w.trace, "%12.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(format string, args ...any) {
	w.note("VIOLATION: "+format, args...)
	w.logMu.Lock()
	defer w.logMu.Unlock()
	w.violations = append(w.violations, fmt.Sprintf("at %v: ", w.now)+fmt.Sprintf(format, args...))
}

// trouble takes an error of a node's, which is a violation unless a fault explains it.
func (w *world) trouble(text string) {
	if w.tierExplains(text) {
		return
	}
	if !slices.ContainsFunc([]error{errInjected, disk.ErrPowerCut, syscall.ENOSPC}, func(fault error) bool { return strings.Contains(text, fault.Error()) }) {
		w.violate("%s", text)
	}
}

func (p *process) observe(b *box, message any) {
	p.counts["messages"]++
	var step [16]byte
	binary.LittleEndian.PutUint64(step[:], uint64(p.now))
	binary.LittleEndian.PutUint64(step[8:], uint64(b.number))
	_, _ = p.digest.Write(step[:])
	_, _ = p.digest.WriteString(reflect.TypeOf(message).String())
	p.observeChanges(b, message)
	p.observeTier(b, message)
	switch message := message.(type) {
	case *messages.RaftMessage:
		_, _ = p.digest.Write(message.Header)
		_, _ = p.digest.Write(message.Data)
	case *raftpb.Message:
		if b.kind == kinds.Flusher {
			p.written.note(message)
		}
		if b.kind == kinds.Applier {
			p.checkEntries(message.Entries)
		}
		if b.kind != kinds.Replica && slices.ContainsFunc(message.Entries, func(e *raftpb.Entry) bool { return e.GetType() != raftpb.EntryNormal }) {
			p.ambush()
		}
	case *messages.FlushPolicy: // A leader has begun or resumed.
		p.ambush()
	case *messages.StateCopy:
		if p.node != p.diverged {
			p.checkState(message.Image)
		}
	case *messages.Reopen:
		if message.Install {
			p.counts["snapshots"]++
		}
	}
	p.observeCatchUp(message)
	if p.trace != nil {
		p.note("%s %s#%d takes %s", p.name(), b.kind, b.number, describe(message))
	}
}

func describe(message any) string {
	switch message := message.(type) {
	case *messages.RaftMessage:
		header := &raftpb.Message{}
		_ = proto.Unmarshal(message.Header, header)
		return "from " + message.From + " " + describe(header)
	case *raftpb.Message:
		return fmt.Sprintf("%v term %d index %d commit %d entries %d reject %t", message.GetType(), message.GetTerm(), message.GetIndex(), message.GetCommit(), len(message.Entries), message.GetReject())
	case *messages.Call:
		return fmt.Sprintf("request %d %.200v", message.Request.Id, fmt.Sprint(message.Request.Body))
	}
	return fmt.Sprintf("%T", message)
}

func (w *world) checkLeader(node string, report *messages.ReplicaReport) {
	if !report.Leading {
		return
	}
	if earlier, led := w.leaders[report.Term]; led && earlier != node {
		w.violate("both %s and %s led term %d", earlier, node, report.Term)
	}
	w.leaders[report.Term] = node
}

func (p *process) checkEntries(entries []*raftpb.Entry) {
	for _, entry := range entries {
		digest := xxhash.Sum64(entry.Data) + entry.GetTerm()
		if earlier, applied := p.entries[entry.GetIndex()]; applied && earlier != digest {
			p.violate("%s applies another entry at index %d than was applied before", p.name(), entry.GetIndex())
		}
		p.entries[entry.GetIndex()] = digest
		if entry.GetType() != raftpb.EntryNormal {
			if entry.GetIndex() <= p.lastChange {
				p.violate("%s had forgotten the change of membership at index %d", p.name(), entry.GetIndex())
			}
			p.lastChange = entry.GetIndex()
		}
	}
}

func (w *world) checkRetry(message int, offset uint64) {
	if earlier, seen := w.retried[message]; seen && earlier != offset && w.counts["lost tail"] == 0 {
		w.violate("message %d is retried at both offset %d and %d", message, earlier, offset)
	}
	w.retried[message] = offset
}

// call is a request that a process has taken.
type call struct {
	client string
	id     uint64
}

// unanswered lists the requests that a live process took while there were faults, and still owes an answer.
func (w *world) unanswered() (all []string) {
	for _, n := range w.members() {
		for call, since := range n.machine.process.owed {
			if since < faultsEnd {
				all = append(all, fmt.Sprintf("%s never answered request %d of %s, which it took at %v", n.name(), call.id, call.client, since))
			}
		}
	}
	return all
}

// copyStates has every Applier send its state to its Replica, which ignores a copy for no term.
func (w *world) copyStates() {
	for _, n := range w.nodes {
		for _, b := range n.machine.process.boxes {
			if b.kind == kinds.Applier && n.up() != nil {
				b.PostUserMessage(&messages.CopyState{})
			}
		}
	}
}

// checkState compares replicas that got to an index by different ways: live, by replay, from a checkpoint or a snapshot.
func (p *process) checkState(image *messages.StateImage) {
	earlier := p.states[image.Index]
	if earlier == nil {
		p.states[image.Index] = proto.CloneOf(image)
		return
	}
	p.counts["states compared"]++
	if !proto.Equal(earlier, image) {
		p.violate("after entry %d %s has the state\n%v\nand not\n%v", image.Index, p.name(), image, earlier)
	}
}

// logger puts a machine's log in the trace, and holds its errors against the run.
type logger struct{ *machine }

func (l logger) Enabled(_ context.Context, level slog.Level) bool {
	return !l.process.dead && (level >= slog.LevelError || l.process.trace != nil)
}

func (l logger) Handle(_ context.Context, record slog.Record) error {
	text := l.name + ": " + record.Message
	record.Attrs(func(attr slog.Attr) bool {
		text += " " + attr.String()
		return true
	})
	summary, _, _ := strings.Cut(text, " stack=")
	l.process.note("%s", summary)
	if record.Level >= slog.LevelError {
		l.process.trouble(text)
	}
	return nil
}

func (l logger) WithAttrs([]slog.Attr) slog.Handler { return l }
func (l logger) WithGroup(string) slog.Handler      { return l }
