package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// memory is a broker in a slice. Its store hook may refuse, change, drop or repeat the nth message.
type memory struct {
	store  func(n int, body []byte) ([][]byte, error)
	offers int
	mu     sync.Mutex
	bodies [][]byte
}

func (m *memory) CreateTopic(context.Context, string, int) error          { return nil }
func (m *memory) Producer(context.Context, string, int) (Producer, error) { return m, nil }
func (m *memory) Close() error                                            { return nil }

func (m *memory) Send(body []byte, done func(error)) {
	m.offers++
	stored, err := m.store(m.offers, bytes.Clone(body))
	m.mu.Lock()
	m.bodies = append(m.bodies, stored...)
	m.mu.Unlock()
	done(err)
}

func (m *memory) Read(ctx context.Context, _ string, receive func([]byte)) error {
	for read := 0; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		m.mu.Lock()
		fresh := m.bodies[read:]
		m.mu.Unlock()
		for _, body := range fresh {
			receive(body)
		}
		read += len(fresh)
	}
	return nil
}

func TestReadBackChecksWhatWasCounted(t *testing.T) {
	for name, c := range map[string]struct {
		fault               func(body []byte) ([][]byte, error)
		refused, duplicates uint64
		failure             string
	}{
		"sound":    {fault: func(b []byte) ([][]byte, error) { return [][]byte{b}, nil }},
		"refused":  {fault: func([]byte) ([][]byte, error) { return nil, errors.New("busy") }, refused: 1},
		"repeated": {fault: func(b []byte) ([][]byte, error) { return [][]byte{b, b}, nil }, duplicates: 1},
		"lost":     {fault: func([]byte) ([][]byte, error) { return nil, nil }, failure: "1 did not come back"},
		"cut":      {fault: func(b []byte) ([][]byte, error) { return [][]byte{b[:50]}, nil }, failure: "1 came back damaged"},
		"changed":  {fault: func(b []byte) ([][]byte, error) { b[99]++; return [][]byte{b}, nil }, failure: "1 came back damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				broker := &memory{store: func(n int, body []byte) ([][]byte, error) {
					if n == 40 {
						return c.fault(body)
					}
					return [][]byte{body}, nil
				}}
				run := NewRun("t", 100)
				sent, err := run.Send(t.Context(), broker, Pace{InFlight: 8, Count: 100})
				if err != nil || sent.Messages != 100-c.refused || sent.Refused != c.refused {
					t.Fatalf("sent %+v, %v", sent, err)
				}
				received, err := run.ReadBack(t.Context(), broker.Read)
				if c.failure != "" {
					if err == nil || !strings.Contains(err.Error(), c.failure) {
						t.Fatalf("got %v, want %q", err, c.failure)
					}
				} else if err != nil || received.Messages != sent.Messages || received.Duplicates != c.duplicates {
					t.Fatalf("received %+v, %v", received, err)
				}
			})
		})
	}
}

// One stall of 200 ms at 1,000 a second holds up 200 messages, though only one of them was in flight.
func TestFixedRateChargesAStallToEveryMessageItHeldUp(t *testing.T) {
	const stall = 200 * time.Millisecond
	broker := &memory{store: func(n int, body []byte) ([][]byte, error) {
		if n == leadIn+10 {
			time.Sleep(stall)
		}
		return [][]byte{body}, nil
	}}
	pace := Pace{InFlight: 1, Rate: 1000, Duration: 300 * time.Millisecond}
	sent, received, err := NewRun("t", MinSize).SendAndReceive(t.Context(), broker, pace)
	if err != nil || sent.Messages != 300 || received.Messages != 300 {
		t.Fatalf("sent %d and received %d of 300: %v", sent.Messages, received.Messages, err)
	}
	if sent.Latency.P90 < stall/2 || received.Latency.P90 < stall/2 {
		t.Errorf("the stall is hidden: send p90 %v, arrival p90 %v", sent.Latency.P90, received.Latency.P90)
	}
}

func TestSendGivesUpOnABrokerThatOnlyRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker := &memory{store: func(int, []byte) ([][]byte, error) {
			time.Sleep(time.Second)
			return nil, errors.New("gone")
		}}
		_, err := NewRun("t", MinSize).Send(t.Context(), broker, Pace{InFlight: 4, Count: 1000})
		if err == nil || !strings.Contains(err.Error(), "gone") || broker.offers > 10 {
			t.Fatalf("after %d sends: %v", broker.offers, err)
		}
	})
}

func TestReadersMustKeepOrderAndFilter(t *testing.T) {
	for name, c := range map[string]struct {
		keys, oneIn uint64
		rearrange   func(bodies [][]byte) [][]byte
		failure     string
	}{
		"other keys swapped": {keys: 4, rearrange: func(b [][]byte) [][]byte { b[0], b[3] = b[3], b[0]; return b }},
		"one key swapped":    {keys: 4, rearrange: func(b [][]byte) [][]byte { b[0], b[4] = b[4], b[0]; return b }, failure: "same key"},
		"filtered":           {oneIn: 5, rearrange: func(b [][]byte) [][]byte { return [][]byte{b[0], b[5]} }},
		"not filtered":       {oneIn: 5, rearrange: func(b [][]byte) [][]byte { return b }, failure: "8 came back damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			broker := &memory{store: func(_ int, body []byte) ([][]byte, error) { return [][]byte{body}, nil }}
			run := NewRun("t", MinSize)
			run.Keys, run.OneIn = c.keys, c.oneIn
			if _, err := run.Send(t.Context(), broker, Pace{InFlight: 8, Count: 10}); err != nil {
				t.Fatal(err)
			}
			broker.bodies = c.rearrange(broker.bodies)
			if _, err := run.ReadBack(t.Context(), broker.Read); (err == nil) != (c.failure == "") || !strings.Contains(fmt.Sprint(err), c.failure) {
				t.Errorf("got %v, want %q", err, c.failure)
			}
		})
	}
}
