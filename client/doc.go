// Package client is TroupeMQ's Go client.
//
// [Dial] returns a [Client], which is safe to share: a process needs only one. [Client.Send] returns
// once a message is stored, and a retry never doubles or reorders it. [Client.Consume] hands each message
// to a handler at least once. [Consumer] adds several topics, batches, pausing and manual pulling, and
// [SharedConsumer] lets a group's members share every queue. Package admin has the operator's calls.
//
// Actors do the work. The Producer chooses queues, batches and retries. A consumer's Rebalancer keeps its
// membership, leases and commits, and starts a ProcessQueue to pull each queue that it holds. A shared
// consumer has one Popper instead. Handlers and hooks run outside the actors, and may block. What must outlive
// an actor's crash lies outside it too: unanswered sends in the outbox, and unfinished messages in each queue's
// window. A restarted actor rebuilds the rest and repeats its requests, all of which are safe to repeat.
package client
