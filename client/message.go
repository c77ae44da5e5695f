package client

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/compress"
)

// Message is what a producer sends. Sending copies it, so the caller may reuse its parts.
type Message struct {
	// Key names what the message is about, such as an order, for looking it up. Spaces separate several.
	Key string
	// Tag is what consumers filter by. So that a filter can name it, it has no "||" and no space at either end.
	Tag string
	// Body has at most 4 MiB.
	Body []byte
	// Properties, with the key and tag, have at most 31 KiB and lack the bytes 0x01 and 0x02.
	Properties map[string]string
}

// Receipt says where a message is stored.
type Receipt struct {
	// ID is 32 hexadecimal digits, and stays with the message through retries and dead-lettering.
	ID    string
	Topic string
	Queue int
	// Offset is the message's place in its queue. A delayed message has none yet.
	Offset uint64
	// Delayed says that the broker holds the message until Due. Ticket identifies it to CancelDelay.
	Delayed bool
	Due     time.Time
	Ticket  uint64
	// Duplicate says that an earlier message had the same idempotency key, and this is its receipt.
	Duplicate bool
}

// SendOption configures one send.
type SendOption func(*sendSettings)

type sendSettings struct {
	orderingKey, idempotencyKey string
	queue                       int
	hasQueue                    bool
	// delayProperty names the property that carries delayValue.
	delayProperty string
	delayValue    int64
	// own has the properties of a transaction, a request or a reply.
	own messages.Properties
	err error
}

// withProperties takes names and values in turn.
func withProperties(pairs ...string) SendOption {
	return func(s *sendSettings) {
		for pair := range slices.Chunk(pairs, 2) {
			s.own = s.own.Append(pair[0], pair[1])
		}
	}
}

// WithOrderingKey sends to the queue that the key's hash picks, so that messages with one key keep their order.
func WithOrderingKey(key string) SendOption { return func(s *sendSettings) { s.orderingKey = key } }

// WithIdempotencyKey makes the broker store only the first of the topic's messages with this key within its
// idempotency window, whichever process sends them. Later ones get the first one's receipt.
func WithIdempotencyKey(key string) SendOption {
	return func(s *sendSettings) { s.idempotencyKey = key }
}

// WithQueue sends to this queue and no other.
func WithQueue(queue int) SendOption {
	return func(s *sendSettings) { s.queue, s.hasQueue = queue, true }
}

// WithDelay delivers the message this long after the broker stores it, up to a year.
func WithDelay(delay time.Duration) SendOption {
	return func(s *sendSettings) {
		if s.delayProperty = ""; delay > 0 {
			s.delayProperty, s.delayValue = messages.PropertyDelayMs, ceilMs(delay)
		}
		s.checkDelay(delay)
	}
}

// WithDeliveryTime delivers the message at this time on the broker's clock, up to a year ahead.
// A past time means at once.
func WithDeliveryTime(at time.Time) SendOption {
	return func(s *sendSettings) {
		s.delayProperty, s.delayValue = messages.PropertyDeliverMs, max(at.Add(time.Millisecond-1).UnixMilli(), 0)
		s.checkDelay(time.Until(at))
	}
}

// WithDelayLevel delays the message by an entry of the broker's table, counted from 1.
// By default level 1 is 1 s and level 18 is 2 h.
func WithDelayLevel(level int) SendOption {
	return func(s *sendSettings) {
		if s.delayProperty, s.delayValue = messages.PropertyDelayLevel, int64(level); level < 1 {
			s.err = invalid("the delay level is %d; levels start at 1", level)
		}
	}
}

func (s *sendSettings) checkDelay(delay time.Duration) {
	if delay > messages.MaxDelay {
		s.err = invalid("the delay is %v; the limit is %d days", delay, messages.MaxDelay/(24*time.Hour))
	}
}

// ceilMs rounds up, so that nothing fires early.
func ceilMs(d time.Duration) int64 { return (d - 1).Milliseconds() + 1 }

// Check returns the error that any send would have for the message's key, tag or properties.
func (m Message) Check() error {
	_, err := appendProperties(nil, string(make([]byte, idLength)), &m, &sendSettings{})
	return err
}

// appendProperties validates and encodes all of a message but its body.
func appendProperties(encoded messages.Properties, id string, message *Message, settings *sendSettings) (messages.Properties, error) {
	if err := messages.CheckTag(message.Tag); err != nil {
		return nil, err
	}
	encoded = append(encoded.Append(messages.PropertyID, id), settings.own...)
	for _, field := range [...]struct{ name, value string }{
		{messages.PropertyTag, message.Tag}, {messages.PropertyKeys, message.Key},
		{messages.PropertyOrderingKey, settings.orderingKey}, {messages.PropertyIdempotencyKey, settings.idempotencyKey},
	} {
		if field.value == "" {
			continue
		}
		if err := messages.CheckProperty(field.name, field.value); err != nil {
			return nil, err
		}
		encoded = encoded.Append(field.name, field.value)
	}
	if settings.delayProperty != "" {
		encoded = encoded.Append(settings.delayProperty, strconv.FormatInt(settings.delayValue, 10))
	}
	for name, value := range message.Properties {
		if messages.IsReservedProperty(name) || settings.own.Get(name) != nil {
			return nil, invalid("the property name %q is reserved", name)
		}
		if err := messages.CheckProperty(name, value); err != nil {
			return nil, err
		}
		encoded = encoded.Append(name, value)
	}
	if len(encoded) > messages.MaxPropertiesSize {
		return nil, tooLarge("the tag, keys and properties have", len(encoded), messages.MaxPropertiesSize)
	}
	return encoded, nil
}

func tooLarge(what string, size, limit int) error {
	return messages.Fail(messages.Code_CODE_TOO_LARGE, "%s %d bytes; the limit is %d", what, size, limit)
}

// storedBody validates a body and compresses it if that is called for.
func (s *dialSettings) storedBody(body []byte) (stored []byte, flags uint32, err error) {
	if len(body) > messages.MaxBodySize {
		return nil, 0, tooLarge("the body has", len(body), messages.MaxBodySize)
	}
	if s.compression == NoCompression || len(body) < s.compressFrom {
		return body, 0, nil
	}
	stored, flags = compress.Pack(compress.Codec(s.compression), body)
	return stored, flags, nil
}

// idSource makes message IDs: 64 random bits for the client, and a counter with a random start.
type idSource struct {
	prefix  [idLength / 2]byte
	counter atomic.Uint64
}

const idLength = 32

func (s *idSource) seed() {
	putHex(s.prefix[:], randomNumber())
	s.counter.Store(randomNumber())
}

// reserve returns the first of count consecutive numbers for format.
func (s *idSource) reserve(count int) uint64 { return s.counter.Add(uint64(count)) - uint64(count) }

func (s *idSource) format(number uint64) string {
	var id [idLength]byte
	putHex(id[copy(id[:], s.prefix[:]):], number)
	return string(id[:])
}

func putHex(digits []byte, number uint64) {
	for i := range digits {
		digits[len(digits)-1-i] = "0123456789ABCDEF"[number&0xF]
		number >>= 4
	}
}

// randomNumber is never zero.
func randomNumber() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // It cannot fail.
	return max(binary.BigEndian.Uint64(random[:]), 1)
}
