package rocketmq

import (
	"time"

	"github.com/troupemq/troupe/messages"
)

const (
	maxCachedTopics = 4096
	// A topic this new may have yet to reach the session's broker group, for which a request waits adoptionWait.
	newTopicAge, adoptionWait, adoptionPoll = 5 * time.Second, 2 * time.Second, 10 * time.Millisecond
)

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
	if time.Since(time.UnixMilli(settings.CreatedMs)).Abs() < newTopicAge {
		s.awaitAdoption(settings.Name)
	}
	found := topicIn(settings, s.broker)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics.catalog == catalog {
		s.topics.topics[found.name] = found
	}
	return found, nil
}

func (s *session) topicSettings(name string, catalog *messages.Catalog, create *messages.CreateTopic) (*messages.Topic, error) {
	if err := messages.CheckTopic(name); err != nil {
		return nil, err
	}
	if messages.IsGroupTopic(name) {
		return messages.GroupTopic(name, int(s.broker)+1), nil
	}
	if settings := messages.Find(catalog.GetTopics(), name); settings != nil {
		return settings, nil
	}
	route, err := s.route(name)
	switch {
	case err != nil || route.Topic != nil:
		return route.GetTopic(), err
	case create == nil:
		return nil, noTopic(name)
	}
	// The client counts on as many queues under every broker name.
	create.Name, create.Automatic, create.Queues = name, true, create.Queues*uint32(len(route.Brokers))
	reply, err := s.ask(&messages.Request{Body: &messages.Request_CreateTopic{CreateTopic: create}})
	return reply.GetTopic(), err
}

func noTopic(name string) error {
	return messages.Fail(messages.Code_CODE_TOPIC_NOT_FOUND, "topic %q does not exist", name)
}

func (s *session) awaitAdoption(name string) {
	for deadline := time.Now().Add(adoptionWait); time.Now().Before(deadline); time.Sleep(adoptionPoll) {
		_, err := s.ask(&messages.Request{Body: &messages.Request_ListTopics{ListTopics: &messages.ListTopics{Name: name}}})
		if messages.CodeOf(err) != messages.Code_CODE_TOPIC_NOT_FOUND {
			return
		}
	}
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
