package messages

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"math"
	"net/netip"
	"strconv"
)

// Record is one encoded message, in the layout that RocketMQ's clients read, so that every protocol
// serves the stored bytes. Numbers are big-endian and hosts are always IPv4.
//
//	 0 size 4         4 magic 4          8 body CRC 4     12 queue ID 4    16 user flag 4
//	20 offset 8      28 position 8      36 system flags 4
//	40 born ms 8     48 born host 8     56 store ms 8     64 store host 8
//	72 retries 4     76 due ms 8        84 body length 4, body
//	topic length 1, topic; properties length 2, properties
//
// Its methods need a record that CutRecord has accepted or AppendRecord has made.
type Record []byte

const (
	recordMagic = 0xDAA320A7

	atMagic, atBodyCRC, atQueueID, atUserFlag = 4, 8, 12, 16
	atOffset, atPosition, atFlags             = 20, 28, 36
	atBornTime, atBornHost                    = 40, 48
	atStoreTime, atStoreHost                  = 56, 64
	atRetries, atDue, atBodySize, atBody      = 72, 76, 84, 88

	// RecordOverhead is the size of a record with no body, topic or properties.
	RecordOverhead = atBody + 1 + 2
)

// System flags of a record.
const (
	FlagCompressed = 0x1
	FlagCodecMask  = 0x700
	FlagLZ4        = 0x100
	FlagZstd       = 0x200
	FlagZlib       = 0x300
	// FlagByKey is on a held record whose key chose its queue, and does so again when it is released.
	FlagByKey = 0x10000

	flagsIPv6 = 0x30
)

var be = binary.BigEndian

// Host is an IPv4 address and a port, as a record holds them.
type Host [8]byte

// HostOf encodes an address. Of an IPv6 address only the port is kept.
func HostOf(address netip.AddrPort) Host {
	var host Host
	if ip := address.Addr().Unmap(); ip.Is4() {
		*(*[4]byte)(host[:]) = ip.As4()
	}
	be.PutUint32(host[4:], uint32(address.Port()))
	return host
}

// AddrPort decodes the host.
func (h Host) AddrPort() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(h[:4])), be.Uint16(h[6:]))
}

// Draft is what a sender decides about a record.
type Draft struct {
	Topic      string
	Body       []byte
	Properties Properties
	Flags      uint32
	UserFlag   uint32
	BornMs     int64
	BornHost   Host
	Retries    uint32
}

// Size returns the length of the draft's encoding.
func (d *Draft) Size() int { return RecordOverhead + len(d.Body) + len(d.Topic) + len(d.Properties) }

// Encode is AppendRecord into a buffer of the record's own.
func (d *Draft) Encode() Record { return AppendRecord(make([]byte, 0, d.Size()), d) }

// AppendRecord encodes a draft whose topic and properties are within their limits.
func AppendRecord(dst []byte, d *Draft) []byte {
	var head [atBody]byte
	be.PutUint32(head[:], uint32(d.Size()))
	be.PutUint32(head[atMagic:], recordMagic)
	be.PutUint32(head[atBodyCRC:], bodyCRC(d.Body))
	be.PutUint32(head[atUserFlag:], d.UserFlag)
	be.PutUint32(head[atFlags:], d.Flags&^flagsIPv6)
	be.PutUint64(head[atBornTime:], uint64(d.BornMs))
	copy(head[atBornHost:], d.BornHost[:])
	be.PutUint32(head[atRetries:], d.Retries)
	be.PutUint32(head[atBodySize:], uint32(len(d.Body)))
	dst = append(append(dst, head[:]...), d.Body...)
	dst = append(append(dst, byte(len(d.Topic))), d.Topic...)
	return append(be.AppendUint16(dst, uint16(len(d.Properties))), d.Properties...)
}

func bodyCRC(body []byte) uint32 { return crc32.ChecksumIEEE(body) & math.MaxInt32 }

// CutRecord splits the first record off buf, checking that its lengths agree.
func CutRecord(buf []byte) (record Record, rest []byte, err error) {
	if len(buf) < RecordOverhead {
		return nil, nil, garbled("it is shorter than a record's fixed fields")
	}
	size := int64(be.Uint32(buf))
	switch {
	case be.Uint32(buf[atMagic:]) != recordMagic:
		return nil, nil, garbled("its magic number is wrong")
	case size > int64(len(buf)):
		return nil, nil, garbled("it is cut short")
	case be.Uint32(buf[atFlags:])&flagsIPv6 != 0:
		return nil, nil, garbled("it has IPv6 hosts")
	}
	topicAt := atBody + int64(be.Uint32(buf[atBodySize:]))
	if topicAt+3 > size {
		return nil, nil, garbled("its body overruns it")
	}
	propertiesAt := topicAt + 1 + int64(buf[topicAt])
	if propertiesAt+2 > size || propertiesAt+2+int64(be.Uint16(buf[propertiesAt:])) != size {
		return nil, nil, garbled("its parts do not add up to its size")
	}
	return buf[:size:size], buf[size:], nil
}

func garbled(why string) error { return Fail(Code_CODE_BAD_REQUEST, "garbled record: %s", why) }

// Records iterates over concatenated records that are known to be whole.
func Records(buf []byte) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for len(buf) > 0 {
			size := be.Uint32(buf)
			if !yield(buf[:size:size]) {
				return
			}
			buf = buf[size:]
		}
	}
}

// QueueID counts the topic's queues within one broker group, as RocketMQ does.
// A held record has the cluster-wide number of the queue that it is bound for.
func (r Record) QueueID() uint32 { return be.Uint32(r[atQueueID:]) }

// SetQueueID addresses a record of a send that is spread over several queues.
func (r Record) SetQueueID(queue uint32) { be.PutUint32(r[atQueueID:], queue) }

// UserFlag is a number that RocketMQ applications attach to a message.
func (r Record) UserFlag() uint32 { return be.Uint32(r[atUserFlag:]) }

// Offset is the record's place in its queue.
func (r Record) Offset() Offset { return Offset(be.Uint64(r[atOffset:])) }

// Ticket names a record of a held queue.
func (r Record) Ticket() Ticket { return Ticket(r.Offset()) }

// Position is the record's place in its broker group's log.
func (r Record) Position() Position { return Position(be.Uint64(r[atPosition:])) }

// Flags returns the system flags.
func (r Record) Flags() uint32 { return be.Uint32(r[atFlags:]) }

// SetFlags writes the system flags.
func (r Record) SetFlags(flags uint32) { be.PutUint32(r[atFlags:], flags) }

// BornMs is when the producer made the message.
func (r Record) BornMs() int64 { return int64(be.Uint64(r[atBornTime:])) }

// BornHost is where the message came from.
func (r Record) BornHost() Host { return Host(r[atBornHost:]) }

// StoreMs is when the leader sequenced the record, or another broker the original of a migrated one. It decreases within a queue only at a ClockStep.
func (r Record) StoreMs() int64 { return int64(be.Uint64(r[atStoreTime:])) }

// StoreHost is the leader that sequenced the record.
func (r Record) StoreHost() Host { return Host(r[atStoreHost:]) }

// Retries counts the failed deliveries before this copy was made.
func (r Record) Retries() uint32 { return be.Uint32(r[atRetries:]) }

// DueMs is when a delayed message was or will be due; zero for others.
func (r Record) DueMs() int64 { return int64(be.Uint64(r[atDue:])) }

// NamesDueTime reports whether the sender asked for that very time, and not for a wait.
func (r Record) NamesDueTime() bool {
	return string(r.Properties().Get(PropertyDeliverMs)) == strconv.FormatInt(r.DueMs(), 10)
}

// Body returns the body as stored, which may be compressed.
func (r Record) Body() []byte {
	end := r.topicAt()
	return r[atBody:end:end]
}

// BodyIntact reports whether the body matches the checksum that its sender computed.
func (r Record) BodyIntact() bool { return bodyCRC(r.Body()) == be.Uint32(r[atBodyCRC:]) }

// Topic returns the topic's name.
func (r Record) Topic() []byte {
	at := r.topicAt()
	return r[at+1 : at+1+int(r[at])]
}

// Properties returns the tag, keys, ID and all other properties.
func (r Record) Properties() Properties {
	at := r.topicAt()
	return Properties(r[at+1+int(r[at])+2:])
}

func (r Record) topicAt() int { return atBody + int(be.Uint32(r[atBodySize:])) }

// Draft returns the sender's part of the record, sharing its bytes.
func (r Record) Draft() Draft {
	return Draft{
		Topic: string(r.Topic()), Body: r.Body(), Properties: r.Properties(), Flags: r.Flags(),
		UserFlag: r.UserFlag(), BornMs: r.BornMs(), BornHost: r.BornHost(), Retries: r.Retries(),
	}
}

// Stamp is what the leader decides about a record.
type Stamp struct {
	QueueID  uint32
	Offset   Offset
	Position Position
	StoreMs  int64
	Host     Host
}

// Stamp writes the leader's fields into the record.
func (r Record) Stamp(s Stamp) {
	be.PutUint32(r[atQueueID:], s.QueueID)
	be.PutUint64(r[atOffset:], uint64(s.Offset))
	be.PutUint64(r[atPosition:], uint64(s.Position))
	be.PutUint64(r[atStoreTime:], uint64(s.StoreMs))
	copy(r[atStoreHost:], s.Host[:])
}

// SetStoreMs writes when the message was stored.
func (r Record) SetStoreMs(ms int64) { be.PutUint64(r[atStoreTime:], uint64(ms)) }

// SetRetries writes the number of failed deliveries.
func (r Record) SetRetries(count uint32) { be.PutUint32(r[atRetries:], count) }

// SetDueMs writes when the message is due.
func (r Record) SetDueMs(ms int64) { be.PutUint64(r[atDue:], uint64(ms)) }

// Check returns a failure unless a broker may take the record from a client, for this topic.
func (r Record) Check(topic string, maxBodySize int) error {
	switch {
	case len(r.Body()) > maxBodySize:
		return Fail(Code_CODE_TOO_LARGE, "the body has %d bytes; the limit is %d", len(r.Body()), maxBodySize)
	case len(r.Properties()) > MaxPropertiesSize:
		return Fail(Code_CODE_TOO_LARGE, "the properties have %d bytes; the limit is %d", len(r.Properties()), MaxPropertiesSize)
	case string(r.Topic()) != topic:
		return Fail(Code_CODE_BAD_REQUEST, "a message for topic %q came in a send to topic %q", r.Topic(), topic)
	case !r.BodyIntact():
		return Fail(Code_CODE_BAD_REQUEST, "a body does not match its checksum")
	}
	return nil
}
