package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store/disk"
)

// model runs random operations, cutting the power at random calls, and remembers what was promised.
type model struct {
	*rig
	random  *rand.Rand
	keys    []QueueKey
	log     map[uint64]Entry // Every entry that may be on disk.
	durable uint64           // The last index that must be.
	vote    uint64
}

func (m *model) append(entries ...Entry) error {
	m.durable = min(m.durable, entries[0].Index-1)
	err := m.Append(entries, m.applied.Index)
	for _, e := range entries {
		m.log[e.Index<<20|e.Term] = e
	}
	return err
}

func (m *model) step() error {
	key := m.keys[m.random.IntN(len(m.keys))]
	switch choice := m.random.IntN(20); {
	case choice < 9:
		return errors.Join(m.append(m.entry(m.applied, 1+m.random.IntN(12), key)), m.apply())
	case choice < 12:
		index, err := m.Sync()
		if err == nil {
			m.durable = index
		}
		return err
	case choice == 12:
		return m.conflict(key)
	case choice == 13:
		return m.RecordSynced(m.applied.Index)
	case choice == 14:
		err := m.SaveVote(m.term, m.vote+1)
		if err == nil {
			m.vote++
		}
		return err
	case choice < 17:
		// A real trim is an entry, replayed after a crash. Here the checkpoint alone carries it.
		_, end := m.Bounds(key)
		m.Trim(key, end-m.random.Uint64N(end/4+1))
		return m.tryCheckpoint()
	case choice < 19:
		_, err := m.Reclaim(nil)
		return err
	default:
		return m.restoreBackup()
	}
}

// conflict appends entries that the next leader replaces.
func (m *model) conflict(key QueueKey) error {
	doomed := []Entry{m.entry(m.applied, 15, key)}
	for range m.random.IntN(3) {
		doomed = append(doomed, m.entry(doomed[len(doomed)-1].mark(), 0))
	}
	if err := m.append(doomed...); err != nil {
		return err
	}
	if m.random.IntN(2) == 0 {
		if _, err := m.Sync(); err != nil {
			return err
		}
		if err := m.RecordSynced(0); err != nil {
			return err
		}
	}
	m.term++
	if err := m.append(m.entry(m.applied, 2, key)); err != nil {
		return err
	}
	return m.apply()
}

func (m *model) restoreBackup() error {
	backup, err := m.Backup(m.applied)
	if err != nil {
		return err
	}
	staged, err := StageSnapshot(m.options, backup)
	m.must(backup.Close())
	if err != nil {
		return err
	}
	m.stop()
	return errors.Join(staged.Install(), disk.ErrPowerCut)
}

func (m *model) verify() {
	if _, vote := m.Vote(); m.LastIndex() < m.durable || vote < m.vote && vote != 0 {
		m.Fatalf("recovered to entry %d and vote %d, but %d and %d were durable", m.LastIndex(), vote, m.durable, m.vote)
	}
	for _, e := range m.allEntries() {
		want := m.log[e.Index<<20|e.Term]
		if term, _ := m.Term(e.Index); term != e.Term || e.Position != want.Position || !bytes.Equal(e.Data, want.Data) {
			m.Fatalf("entry %d of term %d is not what was written", e.Index, e.Term)
		}
	}
	total := 0
	for _, key := range m.keys {
		m.must(m.readQueue(key))
		first, end := m.Bounds(key)
		total += int(end - first)
	}
	if found := m.findAll(KeyQuery{Key: "all", Limit: 50}); len(found) != total {
		m.Fatalf("found %d of %d messages by key", len(found), total)
	}
	m.durable = m.LastIndex()
	m.term++
}

func TestPowerCutsKeepEveryPromise(t *testing.T) {
	seeds, err := strconv.Atoi(os.Getenv("TROUPE_STORE_SEEDS"))
	if err != nil {
		seeds = 15
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{rig: newRig(t, 6000), random: rand.New(rand.NewPCG(seed, 1)), log: map[uint64]Entry{}}
			m.keys = []QueueKey{orders, payments, {orders.TopicID, 1}}
			for range 12 {
				m.disk.PowerCutAt(1+m.random.IntN(200), m.random.Uint64N(3)*m.random.Uint64())
				var err error
				for err == nil {
					err = m.step()
				}
				if !errors.Is(err, disk.ErrPowerCut) {
					t.Fatal(err)
				}
				m.must(m.disk.PowerCut())
				m.stop()
				m.cutDuringRecovery()
				m.must(m.start())
				m.verify()
				if report, err := Check(m.options.Dir); err != nil || report.Damage != nil || report.Rebuildable != nil {
					t.Fatalf("Check gave %+v, %v", report, err)
				}
			}
		})
	}
}

func (m *model) cutDuringRecovery() {
	faulty := &disk.Faulty{SkipSyncs: true}
	faulty.PowerCutAt(1+m.random.IntN(15), m.random.Uint64())
	m.options.FS = faulty
	if s, err := Open(m.options); err == nil {
		m.must(s.Close())
	} else if !errors.Is(err, disk.ErrPowerCut) {
		m.Fatal(err)
	}
	m.must(faulty.PowerCut())
}

func TestEveryoneWorksAtOnce(t *testing.T) {
	r := newRig(t, 32<<10)
	var workers sync.WaitGroup
	var done atomic.Bool
	var turns []chan struct{}
	background := func(work func() error) {
		turn := make(chan struct{}, 1)
		turns = append(turns, turn)
		workers.Go(func() {
			for range turn {
				if err := work(); err != nil && !errors.Is(err, ErrTrimmed) && !done.Load() {
					t.Error(err)
				}
			}
		})
	}
	var checkpoint atomic.Pointer[Checkpoint]
	var cursor uint64
	background(func() error { _, err := r.Sync(); return err })
	background(func() error { return r.readQueue(orders) })
	background(func() error { return r.readQueue(payments) })
	background(func() error { _, err := r.Reclaim(nil); return err })
	background(func() error { _, _, err := r.FindKey(KeyQuery{Key: "mod1"}); return err })
	background(func() (err error) { cursor, err = r.Scrub(cursor, 1<<20); return err })
	background(func() error {
		if c := checkpoint.Swap(nil); c != nil {
			return c.Write()
		}
		return nil
	})
	for i := range uint64(600) {
		r.must(errors.Join(r.write(10, orders), r.write(1, payments)))
		r.Trim(orders, 9*i)
		checkpoint.Store(r.PrepareCheckpoint(r.applied, nil))
		for _, turn := range turns {
			select {
			case turn <- struct{}{}:
			default:
			}
		}
	}
	done.Store(true)
	r.stop()
	for _, turn := range turns {
		close(turn)
	}
	workers.Wait()
	r.must(r.start())
	r.expect(payments, 0, 600)
	r.must(r.readQueue(orders))
}

// FuzzDamage changes any bytes of any file. Whatever then opens must read back right or report damage,
// and what Salvage leaves must be sound.
func FuzzDamage(f *testing.F) {
	for i := range uint8(40) {
		f.Add(i, uint16(i)*uint16(i)*7, []byte{i + 1, 0xff}, i%4 == 0)
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint16, junk []byte, cut bool) {
		r := newRig(t, 4096)
		for round := range 4 {
			r.send(4, 4, orders)
			r.send(1, 1, payments)
			if round < 3 {
				r.Trim(orders, 20)
				r.checkpoint()
			}
		}
		r.reclaim(nil)
		r.stop()
		paths := r.files(kind{})
		path := paths[int(which)%len(paths)]
		data := r.contents(path)
		start := int(at) % len(data)
		if copy(data[start:], junk); cut {
			data = data[:start]
		}
		r.must(os.WriteFile(path, data, 0o600))
		read := func() error {
			err := r.start()
			for _, key := range []QueueKey{orders, payments} {
				if err == nil && r.readQueue(key) != nil {
					err = errors.Join(r.RepairIndex(key), r.readQueue(key))
				}
			}
			return err
		}
		if err := read(); err == nil || errors.Is(err, ErrNewerFormat) {
			return
		} else if !IsDamage(err) {
			t.Fatal(err)
		}
		r.salvage()
	})
}

// FuzzSnapshot feeds StageSnapshot arbitrary streams. What it accepts must open.
func FuzzSnapshot(f *testing.F) {
	r := newRig(f, 0)
	r.send(2, 1, orders)
	r.checkpoint()
	f.Add(r.stream(r.Snapshot()))
	escape, err := installKind.encode(&messages.StoredSnapshot{Files: []*messages.StoredFile{{Name: "../vote"}}})
	r.must(err)
	f.Add(append(be.AppendUint32(nil, uint32(len(escape))), append(escape, 0, 0, 0, 0)...))
	f.Fuzz(func(t *testing.T, stream []byte) {
		r := newRig(t, 0)
		r.stop()
		if staged, err := StageSnapshot(r.options, bytes.NewReader(stream)); err == nil {
			r.must(errors.Join(staged.Install(), r.start(), r.readQueue(orders)))
		} else if left := r.files(kind{}); len(left) > 0 {
			t.Fatalf("a refused stream left %v", left)
		}
	})
}
