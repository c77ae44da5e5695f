package client

import (
	"crypto/rand"
	"encoding/binary"
	"sync/atomic"
)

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
