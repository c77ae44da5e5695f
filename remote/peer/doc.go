// Package peer carries actor messages between the nodes of a cluster. Once a system has a Transport,
// sending to a PID with another node's address just works, and never blocks.
//
// A link to a peer is three connections, each with a bounded queue, so that no kind of traffic delays
// another:
//
//	control   a RaftMessage that is not bulk, and any other message of up to 64 KiB
//	bulk      a bulk RaftMessage, and any other larger message
//	requests  Request, Reply and Replies
//
// Messages on one lane arrive in order and at most once. They are dropped when the lane is full or the
// peer is unreachable. A Request that was certainly never written is then answered with CODE_UNAVAILABLE,
// and one that was under way when a link broke with CODE_INTERRUPTED; its real reply may still follow.
// A message is encoded as it is sent, except for its data or records, which must not change afterwards.
//
// Only messages of the protobuf package "troupe" cross, so no peer can stop or watch an actor, and a name
// that this version does not know is counted and dropped. Connections use mutual TLS 1.3 with a key pair
// derived from the cluster key: whoever has that key is trusted, and nobody else.
package peer
