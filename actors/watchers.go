package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/actors/state"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/mailbox"
)

// watchers is the Applier's list of the actors that follow the state. Each subject has at most one,
// and a newer watcher replaces an older.
type watchers struct {
	system *mailbox.System
	state  *state.State
	topics map[string]*watchedTopic
	groups map[string]*actor.PID
	held   map[uint64]*actor.PID
	shared sharedWatchers
}

type watchedTopic struct {
	queues map[uint32]*actor.PID
	// readers is the same for every queue, and costs a pass over the groups.
	readers map[string]*messages.Readers
}

func newWatchers(system *mailbox.System, applied *state.State) *watchers {
	return &watchers{
		system: system, state: applied, shared: newSharedWatchers(),
		topics: map[string]*watchedTopic{}, groups: map[string]*actor.PID{}, held: map[uint64]*actor.PID{},
	}
}

func (w *watchers) watch(watch *messages.Watch) {
	switch {
	case watch.Group != "":
		if register(w.groups, watch.Group, watch) {
			w.system.Send(watch.Watcher, w.state.GroupState(watch.Group))
		}
	case watch.SharedGroup != "":
		register(w.shared.groups, watch.SharedGroup, watch)
		w.refreshShared(watch.SharedGroup)
	case watch.HeldTopicId != 0:
		if register(w.held, watch.HeldTopicId, watch) {
			image, err := w.state.Held[watch.HeldTopicId].Image(watch.HeldTopicId)
			must(err)
			w.system.Send(watch.Watcher, &messages.HeldChanged{Image: image})
		}
	default:
		w.watchQueue(watch)
	}
}

func (w *watchers) watchQueue(watch *messages.Watch) {
	topic := w.topics[watch.Topic]
	if topic == nil {
		topic = &watchedTopic{queues: map[uint32]*actor.PID{}, readers: w.state.Readers(watch.Topic)}
		w.topics[watch.Topic] = topic
	}
	if register(topic.queues, watch.Queue, watch) {
		w.system.Send(watch.Watcher, w.state.QueueState(watch.Topic, watch.Queue, topic.readers))
	} else if len(topic.queues) == 0 {
		delete(w.topics, watch.Topic)
	}
}

// register reports whether the watch begins rather than ends.
func register[K comparable](all map[K]*actor.PID, subject K, watch *messages.Watch) bool {
	if !watch.Cancel {
		all[subject] = watch.Watcher
	} else if watch.Watcher.Equal(all[subject]) {
		delete(all, subject)
	}
	return !watch.Cancel
}

// tell sends whole states before tails, so that a queue knows of a subscription before the messages
// that follow it.
func (w *watchers) tell(changes *news) {
	for name := range changes.topics {
		if topic := w.topics[name]; topic != nil {
			topic.readers = w.state.Readers(name)
			for number, watcher := range topic.queues {
				w.system.Send(watcher, w.state.QueueState(name, number, topic.readers))
			}
		}
	}
	for _, tail := range changes.tails {
		name := tail.topic.Settings.Name
		if topic := w.topics[name]; topic != nil && topic.queues[tail.queue] != nil && !changes.topics[name] {
			w.system.Send(topic.queues[tail.queue], &messages.TailMoved{MaxOffset: tail.topic.Queue(tail.queue).Max})
		}
	}
	for name := range changes.groups {
		if watcher := w.groups[name]; watcher != nil {
			w.system.Send(watcher, w.state.GroupState(name))
		}
	}
	w.tellShared(changes)
	for id, removed := range changes.held {
		if watcher := w.held[id]; watcher != nil {
			w.system.Send(watcher, &messages.HeldChanged{NextTicket: w.state.Held[id].Next, Removed: removed})
		}
	}
}
