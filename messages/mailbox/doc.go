// Package mailbox is how every TroupeMQ actor, in the broker and in the client, runs on protoactor:
// its dispatcher, its supervision, its timers and its way of answering.
//
// It steers around protoactor's traps. Mailboxes are unbounded, so senders need credits; a panic loses
// the message in hand, so its request is answered here; and futures, receive timeouts and repeating
// timers race, so none is used.
package mailbox
