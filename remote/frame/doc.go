// Package frame is the native wire format, and the buffered reading and coalesced writing that every
// TroupeMQ socket uses.
//
// A client opens with Preface. After that each side sends frames, in which numbers are big-endian:
//
//	header length 4, records length 4, header, records
//
// The header is a protobuf Request or Reply without its records, which follow it so that they can be
// written from where they lie. Replies come in any order. A Reply with ID 0 and a failure says why the
// broker is closing the connection, so requests are numbered from 1.
//
// A Reader and an Output belong to one goroutine each; a Writer is safe to share. None of them holds a
// large buffer while its socket is idle.
package frame
