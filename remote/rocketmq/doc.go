// Package rocketmq lets RocketMQ's remoting clients use the broker. It only translates: each frame becomes
// the mailbox messages that a native client would send, and package remote does the rest.
//
// A session is one connection. Its port names its broker group, and its queue IDs count a topic's queues
// within that group. Its consumers are the core's guests, under member IDs that are unique to it.
// A guest that pops becomes a sharing member.
//
// Each request code has a handler, which a file adds to the table from its init function:
//
//	serve   runs on a goroutine of its own, and may wait for the broker with call.ask
//	inline  runs on the socket's reading goroutine, in the order of the frames, and allocates little
//
// The broker gets a served request's first question after everything that earlier frames asked inline.
// What RocketMQ's brokers push to their clients comes from requests that the session keeps parked.
package rocketmq
