// Package state is what a broker group's log adds up to: topics and their queues' bounds, consumer
// groups, held records and producers' latest sends.
//
// It is a pure state machine. The same entries give the same State on every replica, applying one
// cannot be refused, and time comes only from the entries. The Applier owns the committed State; a
// leader's sequencer owns a copy that runs ahead by the entries in flight. Neither is shared, but the
// protobuf values in them are never changed and may be.
package state
