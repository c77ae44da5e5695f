package messages

import "bytes"

// System flags that RocketMQ's clients read as a record's part in a transaction.
const (
	flagsTransaction = 0xC
	flagCommitted    = 0x8
)

// IsHalf reports whether the record asks to wait for a transaction's outcome. A retry or a dead letter
// never does, whatever properties its client copied.
func (r Record) IsHalf() bool {
	return bytes.EqualFold(r.Properties().Get(PropertyHalf), []byte("true")) && !IsGroupTopic(string(r.Topic()))
}

// Committed returns the copy of a half message that consumers get.
func (r Record) Committed() Record {
	draft := r.Draft()
	draft.Properties = draft.Properties.Without(PropertyHalf)
	draft.Flags = draft.Flags&^flagsTransaction | flagCommitted
	return draft.Encode()
}
