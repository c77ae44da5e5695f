package wire

import (
	"github.com/troupemq/troupe/messages"
)

// BatchEntry is one message in the body of SendBatch:
//
//	size 4, magic 4, body CRC 4, user flag 4, body (length 4), properties (length 2)
//
// Clients leave the magic number and the CRC zero.
type BatchEntry struct {
	UserFlag   uint32
	Body       []byte
	Properties messages.Properties
}

const batchEntryHead = 16

// CutBatchEntry splits the first entry off a batch.
func CutBatchEntry(batch []byte) (entry BatchEntry, rest []byte, err error) {
	if len(batch) >= batchEntryHead {
		parts := sized{rest: batch[batchEntryHead:]}
		entry = BatchEntry{UserFlag: be.Uint32(batch[12:]), Body: parts.cut(4), Properties: parts.cut(2)}
		if !parts.overrun {
			return entry, parts.rest, nil
		}
	}
	return BatchEntry{}, nil, messages.Fail(messages.Code_CODE_BAD_REQUEST, "a message of the batch is cut short")
}

// AppendBatchEntry appends an entry whose properties are within their limit.
func AppendBatchEntry(dst []byte, entry BatchEntry) []byte {
	dst = be.AppendUint32(dst, uint32(batchEntryHead+4+len(entry.Body)+2+len(entry.Properties)))
	dst = be.AppendUint32(be.AppendUint64(dst, 0), entry.UserFlag)
	dst = append(be.AppendUint32(dst, uint32(len(entry.Body))), entry.Body...)
	return append(be.AppendUint16(dst, uint16(len(entry.Properties))), entry.Properties...)
}
