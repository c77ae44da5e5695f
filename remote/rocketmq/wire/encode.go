package wire

import (
	"math"
	"strconv"
)

// Append appends a command's frame, without checking its size.
func Append(dst []byte, c *Command) []byte {
	b := Begin(dst, c.Header, c.Remark)
	for _, field := range c.Fields {
		addField(&b, field.Key, field.Value)
	}
	return append(b.End(len(c.Body)), c.Body...)
}

// Builder appends a frame's header field by field.
type Builder struct {
	dst               []byte
	frameAt, fieldsAt int
	binary            bool
}

// Begin starts a frame at the end of dst.
func Begin(dst []byte, h Header, remark string) Builder {
	b := Builder{frameAt: len(dst), binary: h.Binary && h.Code <= math.MaxInt16}
	dst = append(dst, make([]byte, PrefixSize)...)
	if b.binary {
		dst = be.AppendUint16(append(be.AppendUint16(dst, uint16(h.Code)), byte(h.Language)), uint16(h.Version))
		dst = be.AppendUint32(be.AppendUint32(dst, uint32(h.Opaque)), uint32(h.Flag))
		dst = append(append(be.AppendUint32(dst, uint32(len(remark))), remark...), 0, 0, 0, 0)
	} else {
		dst = strconv.AppendInt(append(dst, `{"code":`...), int64(h.Code), 10)
		dst = append(append(dst, `,"language":"`...), h.Language.String()...)
		dst = strconv.AppendInt(append(dst, `","version":`...), int64(h.Version), 10)
		dst = strconv.AppendInt(append(dst, `,"opaque":`...), int64(h.Opaque), 10)
		dst = strconv.AppendInt(append(dst, `,"flag":`...), int64(h.Flag), 10)
		if remark != "" {
			dst = appendQuoted(append(dst, `,"remark":`...), remark)
		}
		dst = append(dst, `,"extFields":{`...)
	}
	b.dst, b.fieldsAt = dst, len(dst)
	return b
}

// Text adds a field.
func (b *Builder) Text(key, value string) { addField(b, key, value) }

// Bytes adds a field.
func (b *Builder) Bytes(key string, value []byte) { addField(b, key, value) }

// Uint adds a field that is a number.
func (b *Builder) Uint(key string, value uint64) {
	var digits [20]byte
	addField(b, key, strconv.AppendUint(digits[:0], value, 10))
}

// Int adds a field that is a number, and may be negative.
func (b *Builder) Int(key string, value int64) {
	var digits [20]byte
	addField(b, key, strconv.AppendInt(digits[:0], value, 10))
}

func addField[K, V string | []byte](b *Builder, key K, value V) {
	if b.binary {
		b.dst = append(be.AppendUint16(b.dst, uint16(len(key))), key...)
		b.dst = append(be.AppendUint32(b.dst, uint32(len(value))), value...)
		return
	}
	if len(b.dst) > b.fieldsAt {
		b.dst = append(b.dst, ',')
	}
	b.dst = appendQuoted(append(appendQuoted(b.dst, key), ':'), value)
}

// End returns everything up to the frame's body, which the caller writes next.
func (b *Builder) End(bodySize int) []byte {
	var encoding uint32
	if b.binary {
		encoding = 1 << 24
		be.PutUint32(b.dst[b.fieldsAt-4:], uint32(len(b.dst)-b.fieldsAt))
	} else {
		b.dst = append(b.dst, "}}"...)
	}
	headerSize := len(b.dst) - b.frameAt - PrefixSize
	be.PutUint32(b.dst[b.frameAt:], uint32(4+headerSize+bodySize))
	be.PutUint32(b.dst[b.frameAt+4:], encoding|uint32(headerSize))
	return b.dst
}
