package wire

import (
	"bytes"
	"iter"

	"github.com/troupemq/troupe/messages"
)

// The ways in which a broker can tell a consumer to read a queue.
const (
	ModePull Enum = "PULL"
	ModePop  Enum = "POP"
)

// AnyQueue is the queue ID that stands for all of a broker's queues.
const AnyQueue = -1

// PopFromEnd is the initMode of a pop whose group, if new, does not want old messages.
const PopFromEnd = 1

// RequestMode is the body of SetRequestMode.
type RequestMode struct {
	Topic string `json:"topic"`
	Group string `json:"consumerGroup"`
	Mode  Enum   `json:"mode"`
}

// AssignmentQuery is the body of QueryAssignment.
type AssignmentQuery struct {
	Topic    string `json:"topic"`
	Group    string `json:"consumerGroup"`
	ClientID string `json:"clientId"`
	Strategy string `json:"strategyName"`
}

// Assignments is the body of the response to QueryAssignment.
type Assignments struct {
	Queues []Assignment `json:"messageQueueAssignments"`
}

// Assignment is a queue that a consumer is to read, and how.
type Assignment struct {
	Queue Queue `json:"messageQueue"`
	Mode  Enum  `json:"mode"`
}

// Receipt is the parts of a request's extraInfo that name a delivery. Clients make that from a pop's response:
//
//	first offset, popTime, invisibleTime, reviveQid, retry marker, broker name, queue ID, offset
type Receipt struct {
	// Token is the response's reviveQid, which clients only repeat.
	Token int32
	// Retry says that the message came from a retry topic, whatever topic the request names.
	Retry bool
}

// ParseReceipt reads an extraInfo.
func ParseReceipt(extraInfo []byte) (Receipt, error) {
	var parts [5][]byte
	rest := extraInfo
	for i := range parts {
		parts[i], rest, _ = bytes.Cut(rest, []byte{' '})
	}
	token, err := ParseInt("reviveQid", parts[3])
	if err != nil || len(parts[4]) == 0 {
		return Receipt{}, messages.Fail(messages.Code_CODE_BAD_REQUEST, "the field extraInfo must be a pop's receipt, not %.80q", string(extraInfo))
	}
	return Receipt{Token: int32(token), Retry: string(parts[4]) != "0"}, nil
}

// BatchAcks is the body of BatchAck.
type BatchAcks struct {
	Acks []QueueAcks `json:"acks"`
}

// QueueAcks acknowledges some of what one pop took from one queue.
type QueueAcks struct {
	Group   string `json:"c"`
	Topic   string `json:"t"`
	Marker  string `json:"r"`
	First   uint64 `json:"so"`
	QueueID int64  `json:"q"`
	Token   int32  `json:"rq"`
	// Bits has one for each offset from First, the lowest first.
	Bits []byte `json:"b"`
}

// Receipt returns what the acknowledgements have in common.
func (a *QueueAcks) Receipt() Receipt { return Receipt{Token: a.Token, Retry: a.Marker != "0"} }

// Offsets iterates over the acknowledged offsets.
func (a *QueueAcks) Offsets() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i, bits := range a.Bits {
			for at := a.First + 8*uint64(i); bits != 0; at, bits = at+1, bits>>1 {
				if bits&1 != 0 && !yield(at) {
					return
				}
			}
		}
	}
}
