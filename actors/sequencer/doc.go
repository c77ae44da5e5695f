// Package sequencer makes a leader's decisions: it turns requests into the records and commands of
// the next log entry, and into the replies that are due once that entry commits.
//
// It is a pure state machine, owned by the Replica. It decides against its own copy of the state, to
// which it applies every command at once, so each decision sees all those still in flight. If an entry
// is not accepted into the log, the sequencer is wrong from then on and must be thrown away.
package sequencer
