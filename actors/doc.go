// Package actors is the broker's behaviour: thin actor shells around the pure state machines in its
// subpackages.
//
// Each replica of a broker group is a BrokerGroup, which supervises three actors. The Replica runs Raft
// and, on the leader, the sequencer; the Flusher writes the log; the Applier applies committed entries
// and sends the replies that waited for them. No message between these may be lost, so they fail and
// restart together, from disk, as a new Incarnation.
//
// Everything else holds soft state that the Applier sends it, and may restart alone: the MessageQueue
// and ConsumerGroup grains, the Janitor, and a leader's Timers, Transactions, SharedGroups and Inboxes.
//
// Only the BrokerGroup, the Flusher, the Janitor, the Scrubber, the Backups, the Timers, the Transactions,
// the SharedGroups and the read workers wait for the disk.
package actors
