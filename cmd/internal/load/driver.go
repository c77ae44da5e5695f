package load

import "context"

// Driver is a connection to one broker through its own client.
type Driver interface {
	// CreateTopic makes an empty topic. A broker without partitions ignores queues.
	CreateTopic(ctx context.Context, topic string, queues int) error
	// Producer prepares to send to the topic with at most inFlight messages unacknowledged.
	Producer(ctx context.Context, topic string, inFlight int) (Producer, error)
	// Read is a Reader.
	Read(ctx context.Context, topic string, receive func(body []byte)) error
	Close() error
}

// Producer sends to one topic.
type Producer interface {
	// Send starts a send, and calls done exactly once with its outcome. The body is the producer's until then.
	Send(body []byte, done func(error))
	// Close follows the last Send. It lets go of any batch that is not full; outcomes may still follow.
	Close() error
}

// Reader passes a topic's messages to receive, from the first one until ctx ends, and then returns nil.
// It may call receive concurrently.
type Reader func(ctx context.Context, topic string, receive func(body []byte)) error
