package remote

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/troupemq/troupe/messages"
)

// Two bytes can encode a nested message that takes partCost to hold, so the parts of a header beyond
// countPartsFrom bytes are counted before it is decoded, limited, and paid for.
const countPartsFrom, maxParts, partCost = 128, 1 << 18, 96

func limitParts(encoded []byte, schema protoreflect.MessageDescriptor) (int, error) {
	parts := countParts(encoded, schema)
	if parts > maxParts {
		return 0, messages.Fail(messages.Code_CODE_TOO_LARGE, "the request has %d strings and nested messages; the limit is %d", parts, maxParts)
	}
	return parts, nil
}

// countParts takes garbled bytes for the most parts that they could hold, since the decoder is more lenient.
// No request contains its own type, so the schema bounds the recursion.
func countParts(encoded []byte, schema protoreflect.MessageDescriptor) (parts int) {
	for len(encoded) > 0 {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return parts + len(encoded)/2
		}
		if kind == protowire.BytesType {
			parts++
			if field := schema.Fields().ByNumber(number); field != nil && field.Message() != nil {
				_, _, tag := protowire.ConsumeTag(encoded)
				nested, _ := protowire.ConsumeBytes(encoded[tag:])
				parts += countParts(nested, field.Message())
			}
		}
		encoded = encoded[size:]
	}
	return parts
}
