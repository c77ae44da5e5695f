package sequencer

import (
	"fmt"
	"time"

	buffers "github.com/libp2p/go-buffer-pool"

	"github.com/troupemq/troupe/actors/state"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/filter"
	"github.com/troupemq/troupe/store"
)

// Settings are the broker's rules. They affect only decisions, so replicas need not agree on them.
type Settings struct {
	// Host is stamped on records as where they are stored.
	Host          messages.Host
	AutoCreate    bool
	DefaultQueues uint32
	DelayLevels   []time.Duration
	Checks        CheckPolicy
	// TagFiltersOnly refuses SQL92 filters.
	TagFiltersOnly bool
}

// Level returns the delay of a level from 1 up. Levels past the table get its last delay.
func (s *Settings) Level(level int64) time.Duration {
	return s.DelayLevels[min(level, int64(len(s.DelayLevels)))-1]
}

// Compile compiles a filter of a type that the broker allows.
func (s *Settings) Compile(source *messages.Filter) (*filter.Filter, error) {
	if s.TagFiltersOnly && source.GetType() == messages.FilterType_FILTER_TYPE_SQL92 {
		return nil, messages.Fail(messages.Code_CODE_BAD_FILTER, "this broker takes no SQL92 filters: enablePropertyFilter is off")
	}
	return filter.Compile(source)
}

// Sequencer builds a leader's entries.
type Sequencer struct {
	settings *Settings
	state    *state.State
	now      func() time.Time
	room     *Room

	// index and position belong to the next entry.
	index, position uint64
	begun           bool
	runs            []*messages.Run
	commands        messages.Commands
	records         [][]byte
	recordsSize     int
	size            int
	// pooled has the sends' buffers that Seal gives back.
	pooled [][]byte
}

// New continues from a state whose log ends at the given position.
func New(settings *Settings, applied *state.State, end uint64, now func() time.Time) *Sequencer {
	return &Sequencer{settings: settings, state: applied, now: now, index: applied.Index + 1, position: end}
}

// State returns the state with everything decided so far. It is only to be read.
func (s *Sequencer) State() *state.State { return s.state }

// Size estimates the bytes of the entry being built.
func (s *Sequencer) Size() int { return s.size }

// Decide adds a request to the entry and returns its reply. A request that fails adds nothing.
func (s *Sequencer) Decide(request *messages.Request) (*messages.Reply, error) {
	if err := s.fits(request); err != nil {
		return nil, err
	}
	switch body := request.Body.(type) {
	case *messages.Request_Commit:
		return s.commit(body.Commit)
	case *messages.Request_Heartbeat:
		return done(s.join(body.Heartbeat))
	case *messages.Request_Acquire:
		return s.acquire(body.Acquire)
	case *messages.Request_Leave:
		return done(s.leave(body.Leave))
	case *messages.Request_SendBack:
		return s.sendBack(body.SendBack, request.Records)
	case *messages.Request_Acknowledge:
		return s.acknowledge(body.Acknowledge)
	case *messages.Request_Extend:
		return s.extend(body.Extend)
	case *messages.Request_EndTransaction:
		return s.endTransaction(body.EndTransaction.Outcome, request.Records), nil
	case *messages.Request_PollChecks:
		return s.check(request.Records), nil
	case *messages.Request_CancelDelay:
		return done(s.cancelDelay(body.CancelDelay))
	case *messages.Request_CreateTopic:
		return topicReply(s.createTopic(body.CreateTopic))
	case *messages.Request_UpdateTopic:
		return topicReply(s.updateTopic(body.UpdateTopic))
	case *messages.Request_DeleteTopic:
		return done(s.deleteTopic(body.DeleteTopic))
	case *messages.Request_Admin:
		return s.admin(request)
	case *messages.Request_User:
		return s.user(request)
	case *messages.Request_Cluster:
		return s.changeLayout(body.Cluster)
	case *messages.Request_Guest:
		return s.guest(body.Guest, request.Records)
	case *messages.Request_Internal:
		if aside := body.Internal.GetSetAside(); aside != nil {
			return s.setAside(aside, request.Records)
		}
		if deal := body.Internal.GetDeal(); deal != nil {
			return s.deal(deal), nil
		}
		return done(s.internal(body.Internal, request.Records))
	}
	return nil, messages.Unsupported(request)
}

func (s *Sequencer) internal(request *messages.Internal, records []byte) error {
	switch kind := request.Kind.(type) {
	case *messages.Internal_Release:
		s.release(kind.Release.TopicId, records)
	case *messages.Internal_Trims:
		s.trim(kind.Trims)
	case *messages.Internal_Abandon:
		s.unhold(kind.Abandon.TopicId, kind.Abandon.Tickets...)
	case *messages.Internal_Adopt:
		if kind.Adopt.Version > s.state.Catalog.Version {
			s.emit(&messages.Command{Kind: &messages.Command_Catalog{Catalog: s.state.ChangeTo(kind.Adopt)}})
		}
	default:
		return s.maintainLayout(request)
	}
	return nil
}

// Resume opens a leader's run of entries, which are synced before they commit unless it says otherwise.
func (s *Sequencer) Resume(unsynced bool) {
	if unsynced || s.state.Unsynced {
		s.emit(&messages.Command{Kind: &messages.Command_Resume{Resume: &messages.Resume{Unsynced: unsynced}}})
	}
}

func done(err error) (*messages.Reply, error) { return &messages.Reply{}, err }

// Seal returns the data of the entry, or nil if the requests since the last one changed nothing.
func (s *Sequencer) Seal() ([]byte, error) {
	if !s.begun {
		return nil, nil
	}
	commands, err := s.commands.MarshalVT()
	if err != nil {
		return nil, fmt.Errorf("encode commands: %w", err)
	}
	data, err := messages.SealBatch(&messages.Batch{TimeMs: s.state.TimeMs, Runs: s.runs, Commands: commands}, s.records...)
	for _, records := range s.pooled {
		buffers.Put(records)
	}
	s.index++
	s.position += store.EntryHeaderSize + uint64(len(data))
	s.begun, s.size, s.recordsSize = false, 0, 0
	s.runs, s.records, s.pooled = reset(s.runs), reset(s.records), reset(s.pooled)
	s.commands.Commands, s.commands.Producers = reset(s.commands.Commands), reset(s.commands.Producers)
	return data, err
}

func reset[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// begin fixes the entry's time, which every replica then uses for all of it.
func (s *Sequencer) begin() {
	if !s.begun {
		s.begun = true
		s.state.Begin(s.index, s.now().UnixMilli())
	}
}

func (s *Sequencer) emit(command *messages.Command) {
	s.begin()
	if err := s.state.Apply(command); err != nil {
		panic(err) // The state knows every command that this package makes.
	}
	s.commands.Commands = append(s.commands.Commands, command)
	s.size += command.SizeVT()
}

// target is a queue to store records in.
type target struct {
	topicID uint64
	queue   uint32
	// queueID is what the records say of their queue.
	queueID uint32
	next    uint64
}

func queueTarget(topic *state.Topic, queue uint32) target {
	local, _ := topic.LocalID(queue)
	return target{topicID: topic.ID, queue: queue, queueID: local, next: topic.Queue(queue).Max}
}

func (s *Sequencer) heldTarget(topicID uint64, boundFor uint32) target {
	return target{topicID: topicID, queueID: boundFor, next: s.state.Held[topicID].Next}
}

// store stamps whole records in place and adds them to the entry.
func (s *Sequencer) store(to target, records []byte) *messages.Receipt {
	s.begin()
	stamp := messages.Stamp{
		QueueID: to.queueID, Offset: to.next, StoreMs: s.state.TimeMs, Host: s.settings.Host,
		Position: s.position + store.EntryHeaderSize + messages.BatchRecordsAt + uint64(s.recordsSize),
	}
	receipt := &messages.Receipt{Queue: to.queue, Offset: stamp.Offset, Position: stamp.Position}
	for record := range messages.Records(records) {
		record.Stamp(stamp)
		stamp.Offset++
		stamp.Position += uint64(len(record))
		receipt.Count++
	}
	run := &messages.Run{TopicId: to.topicID, Queue: to.queue, FirstOffset: to.next, Count: receipt.Count, Size: uint32(len(records))}
	s.state.Append(run)
	if last := len(s.runs) - 1; last >= 0 && s.runs[last].TopicId == run.TopicId && s.runs[last].Queue == run.Queue {
		s.runs[last].Count += run.Count
		s.runs[last].Size += run.Size
	} else {
		s.runs = append(s.runs, run)
	}
	s.records = append(s.records, records)
	s.size += len(records)
	s.recordsSize += len(records)
	return receipt
}
