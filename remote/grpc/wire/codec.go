package wire

import (
	"fmt"

	"google.golang.org/grpc/mem"
)

// Service is the name under which clients call.
const Service = "apache.rocketmq.v2.MessagingService"

// Payload is any of this package's messages.
type Payload interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	// UnmarshalVTUnsafe leaves the message sharing the bytes.
	UnmarshalVTUnsafe([]byte) error
}

// Codec encodes a Payload for gRPC without reflection.
type Codec struct{}

// Name implements encoding.CodecV2.
func (Codec) Name() string { return "proto" }

// Marshal implements encoding.CodecV2. A payload that is also a mem.BufferPool supplies its own memory.
func (Codec) Marshal(value any) (mem.BufferSlice, error) {
	payload, ok := value.(Payload)
	if !ok {
		return nil, fmt.Errorf("cannot encode a %T", value)
	}
	size := payload.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		encoded := make([]byte, size)
		_, err := payload.MarshalToSizedBufferVT(encoded)
		return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
	}
	pool, own := value.(mem.BufferPool)
	if !own {
		pool = mem.DefaultBufferPool()
	}
	encoded := pool.Get(size)
	_, err := payload.MarshalToSizedBufferVT(*encoded)
	return mem.BufferSlice{mem.NewBuffer(encoded, pool)}, err
}

// Unmarshal implements encoding.CodecV2.
func (Codec) Unmarshal(data mem.BufferSlice, value any) error {
	payload, ok := value.(Payload)
	if !ok {
		return fmt.Errorf("cannot decode a %T", value)
	}
	return payload.UnmarshalVTUnsafe(data.Materialize())
}
