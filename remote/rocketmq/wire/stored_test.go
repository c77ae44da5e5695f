package wire_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

func plainStored() []byte {
	return messages.AppendRecord(nil, &messages.Draft{Topic: "T", Body: []byte("body"), Properties: messages.Properties("TAGS\x01paid"), Retries: 3})
}

// wideStored has IPv6 hosts and a two-byte topic length.
func wideStored() []byte {
	plain, longer := plainStored(), make([]byte, 12)
	wide := slices.Concat(plain[:48], longer, plain[48:64], longer, plain[64:92], []byte{0}, plain[92:])
	binary.BigEndian.PutUint32(wide, uint32(len(wide)))
	wide[7], wide[39] = 0xAB, 0x30
	return wide
}

func TestStoredMessagesOfEveryShape(t *testing.T) {
	rest := slices.Concat(wideStored(), plainStored())
	for _, idLength := range []int{56, 32} {
		var m wire.Stored
		var err error
		m, rest, err = wire.CutStored(rest)
		if err != nil || string(m.Body) != "body" || !m.Intact() || string(m.Properties.Get("TAGS")) != "paid" || m.Retries != 3 || len(m.ID()) != idLength {
			t.Fatalf("got %+v, %v", m, err)
		}
	}
}

func FuzzCutStored(f *testing.F) {
	f.Add(plainStored())
	f.Add(wideStored())
	f.Add(wideStored()[:100])
	f.Fuzz(func(t *testing.T, body []byte) {
		if m, rest, err := wire.CutStored(body); err == nil && len(m.Body)+len(m.Properties)+len(rest) >= len(body) {
			t.Fatalf("%d bytes gave %+v and %d more", len(body), m, len(rest))
		}
	})
}
