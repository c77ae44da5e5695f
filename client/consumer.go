package client

// Consumer is a member of a group.
type Consumer struct{}

// Close ends the consumer.
func (*Consumer) Close() error { return nil }
