package rocketmq

import (
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/internal/errand"
)

const maxCachedTopics = 4096

// topic is a topic as the session's broker group holds it. It never changes.
type topic struct {
	name string
	// queues has the cluster-wide number of each of RocketMQ's queue IDs, and the first writable of them take sends.
	queues   []uint32
	writable int
}

func topicIn(settings *messages.Topic, broker uint32) *topic {
	t := &topic{name: settings.Name}
	for number, placed := range settings.Placement {
		if placed == broker {
			if t.queues = append(t.queues, uint32(number)); uint32(number) < settings.WriteQueues {
				t.writable++
			}
		}
	}
	return t
}

// queue returns the cluster-wide number of a queue ID.
func (t *topic) queue(id int64) (uint32, error) {
	if id < 0 || id >= int64(len(t.queues)) {
		return 0, messages.Fail(messages.Code_CODE_QUEUE_NOT_FOUND, "topic %q has %d queues on this broker, and none with the ID %d", t.name, len(t.queues), id)
	}
	return t.queues[id], nil
}

// topicCache is good for one catalog.
type topicCache struct {
	catalog *messages.Catalog
	topics  map[string]*topic
}

func (s *session) cachedTopic(name []byte) *topic {
	catalog := s.gateway.node.Catalog()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics.topics == nil || s.topics.catalog != catalog || len(s.topics.topics) >= maxCachedTopics {
		s.topics = topicCache{catalog, map[string]*topic{}}
	}
	return s.topics.topics[string(name)]
}

// topicInline is findTopic for the reading goroutine, which waits rather than let later frames overtake this one.
func (s *session) topicInline(name []byte, create *messages.CreateTopic) (*topic, error) {
	if known := s.cachedTopic(name); known != nil {
		return known, nil
	}
	s.flush()
	return s.findTopic(name, create)
}

// findTopic may wait for the broker. If the topic does not exist and create is not nil, it asks for that.
func (s *session) findTopic(name []byte, create *messages.CreateTopic) (*topic, error) {
	if known := s.cachedTopic(name); known != nil {
		return known, nil
	}
	catalog := s.gateway.node.Catalog()
	settings, err := s.topicSettings(string(name), catalog, create)
	if err != nil {
		return nil, err
	}
	errand.AwaitAdoption(s.ask, settings, s.broker)
	found := topicIn(settings, s.broker)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics.catalog == catalog {
		s.topics.topics[found.name] = found
	}
	return found, nil
}

func (s *session) topicSettings(name string, catalog *messages.Catalog, create *messages.CreateTopic) (*messages.Topic, error) {
	if messages.IsGroupTopic(name) {
		return messages.GroupTopic(name, int(s.broker)+1), messages.CheckTopic(name)
	}
	return errand.FindTopic(s.ask, name, catalog, create)
}

// queue returns the topic and the cluster-wide queue that the request's fields name.
func (c *call) queue() (string, uint32, error) {
	id, err := c.Fields.Int("queueId")
	if err != nil {
		return "", 0, err
	}
	found, err := c.findTopic(c.Fields.Get("topic"), nil)
	if err != nil {
		return "", 0, err
	}
	queue, err := found.queue(id)
	return found.name, queue, err
}
