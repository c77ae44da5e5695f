package grpc

import (
	"strconv"
	"strings"

	"github.com/troupemq/troupe/messages"
)

// receipt names one delivery, given its group and the topic that the client saw.
type receipt struct {
	broker, queue uint32
	offset, token uint64
	// retry says that it came from the group's retry topic, and pushed that it went to a push consumer.
	retry, pushed bool
}

func (r receipt) String() string {
	var flags uint64
	if r.retry {
		flags |= 1
	}
	if r.pushed {
		flags |= 2
	}
	return joinNumbers(uint64(r.broker), uint64(r.queue), r.offset, r.token, flags)
}

func parseReceipt(handle string) (receipt, error) {
	var n [5]uint64
	if !splitNumbers(handle, n[:]) || n[0] >= messages.MaxBrokers || n[1] >= messages.MaxQueues || n[4] > 3 {
		return receipt{}, messages.Fail(messages.Code_CODE_FENCED, "%.100q is not a receipt handle of this broker's", handle)
	}
	return receipt{broker: uint32(n[0]), queue: uint32(n[1]), offset: n[2], token: n[3], retry: n[4]&1 != 0, pushed: n[4]&2 != 0}, nil
}

func transactionID(broker uint32, ticket uint64) string { return joinNumbers(uint64(broker), ticket) }

func parseTransactionID(id string) (broker uint32, ticket uint64, err error) {
	var n [2]uint64
	if !splitNumbers(id, n[:]) || n[0] >= messages.MaxBrokers {
		return 0, 0, invalid("%.100q is not a transaction ID of this broker's", id)
	}
	return uint32(n[0]), n[1], nil
}

func joinNumbers(numbers ...uint64) string {
	joined := make([]byte, 0, 64)
	for _, number := range numbers {
		joined = strconv.AppendUint(append(joined, '-'), number, 10)
	}
	return string(joined[1:])
}

// splitNumbers reports whether the text has exactly enough numbers to fill the list.
func splitNumbers(joined string, numbers []uint64) bool {
	var more bool
	for i := range numbers {
		var digits string
		var err error
		digits, joined, more = strings.Cut(joined, "-")
		if numbers[i], err = strconv.ParseUint(digits, 10, 64); err != nil {
			return false
		}
	}
	return !more
}
