package store

import (
	"crypto/rand"
	"errors"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/troupemq/troupe/store/disk"
)

// A log segment is this header and then whole entries:
//
//	preamble 16, first position 8, previous entry's index 8 and term 8, salt 4, zeros 16, CRC 4
const segmentHeaderSize = 64

// segment is a file that holds the positions from base up to end: all of them or, if sparse, some records.
type segment struct {
	name, path string
	file       disk.File
	head       []byte // The file's header.
	base       uint64
	end        atomic.Uint64
	size       atomic.Int64 // Of the file.
	capacity   int64        // How far the file is expected to grow.

	before Mark // Of a log segment: the entry before its first.
	salt   uint32

	sparse uint64 // Of a sparse segment: its number, which is not zero.
	rows   int

	keyed uint64 // Key files cover the segment up to here. It belongs to upkeep.

	// The Store holds one pin and each reader another. The last one closes the file.
	pins     atomic.Int64
	mapping  atomic.Pointer[disk.Mapping]
	mapMu    sync.Mutex
	mappings []disk.Mapping // Readers may still use those that were outgrown.
	warmth   warmth
}

func segmentHeader(before Mark, salt uint32) []byte {
	head := be.AppendUint32(appendNumbers(logKind.preamble(), before.End, before.Index, before.Term), salt)
	return seal(append(head, make([]byte, 16)...))
}

func (f folder) createSegment(before Mark, capacity int64) (*segment, error) {
	var salt [4]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	if err := f.writeBytes(logKind.file(before.End), segmentHeader(before, be.Uint32(salt[:]))); err != nil {
		return nil, err
	}
	return f.openSegment(before.End, capacity)
}

// openSegment opens a log segment, taking it to end where its file does.
func (f folder) openSegment(base uint64, capacity int64) (*segment, error) {
	g, head, err := f.openHeader(logKind, base, base)
	if err != nil {
		return nil, err
	}
	g.before = Mark{Index: be.Uint64(head[8:]), Term: be.Uint64(head[16:]), End: base}
	g.salt, g.capacity = be.Uint32(head[24:]), capacity
	g.end.Store(base + uint64(g.size.Load()-segmentHeaderSize))
	return g, nil
}

// openHeader opens either kind of segment, and returns its header's fields.
func (f folder) openHeader(k kind, number, base uint64) (*segment, []byte, error) {
	file, size, err := f.open(k.file(number))
	if err != nil {
		return nil, nil, atPosition(err, base)
	}
	g := newSegment(f, k.file(number), file, size, base)
	head := make([]byte, min(size, segmentHeaderSize))
	if _, err = file.ReadAt(head, 0); err == nil {
		err = k.check(g.path, head)
	}
	if err == nil && (size < segmentHeaderSize || !sealed(head) || be.Uint64(head[preambleSize:]) != base) {
		err = g.damage(base, "the file's header is wrong")
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, atPosition(err, base)
	}
	g.head = head
	return g, head[preambleSize:], nil
}

func newSegment(in folder, name string, file disk.File, size int64, base uint64) *segment {
	g := &segment{name: name, path: in.path(name), file: file, base: base}
	g.size.Store(size)
	g.pins.Store(1)
	return g
}

func atPosition(err error, position uint64) error {
	if damage, ok := errors.AsType[*DamageError](err); ok {
		damage.Position = position
	}
	return err
}

func (g *segment) damage(position uint64, reason string) error {
	return &DamageError{g.path, position, reason}
}

// offset converts a position to a place in a log segment's file.
func (g *segment) offset(position uint64) int64 { return int64(position-g.base) + segmentHeaderSize }

func (g *segment) holds(position uint64) bool { return g.base <= position && position < g.end.Load() }

// pin fails once the segment is closed.
func (g *segment) pin() bool {
	for {
		if pins := g.pins.Load(); pins == 0 {
			return false
		} else if g.pins.CompareAndSwap(pins, pins+1) {
			return true
		}
	}
}

func (g *segment) unpin() {
	if g.pins.Add(-1) > 0 {
		return
	}
	// Whatever had to be durable was synced, so these errors tell nothing.
	for _, mapping := range g.mappings {
		_ = mapping.Close()
	}
	_ = g.file.Close()
}

// mapped returns the whole file. Its bytes may be touched only under a pin and inside guard.
func (g *segment) mapped() (disk.Mapping, error) {
	size := g.size.Load()
	if m := g.mapping.Load(); m != nil && int64(len(*m)) >= size {
		return (*m)[:size:size], nil
	}
	g.mapMu.Lock()
	defer g.mapMu.Unlock()
	if m := g.mapping.Load(); m == nil || int64(len(*m)) < size {
		mapping, err := g.file.Map(max(size, g.capacity))
		if err != nil {
			return nil, err
		}
		g.mappings = append(g.mappings, mapping)
		g.mapping.Store(&mapping)
	}
	m := *g.mapping.Load()
	size = min(size, int64(len(m)))
	return m[:size:size], nil
}

// from returns a log segment's bytes from a position to its end, or to the end of a file cut short.
func (g *segment) from(position uint64) ([]byte, error) {
	end := g.offset(g.end.Load())
	data, err := g.mapped()
	end = min(end, int64(len(data)))
	return data[min(g.offset(position), end):end:end], err
}

// prefetch brings a range of positions into memory. The read that follows reports any error.
func (g *segment) prefetch(from, to uint64) {
	data, err := g.mapped()
	fetch := func(from, to int64) { data.Prefetch(g.file, from, to) }
	switch {
	case err != nil:
	case g.sparse == 0:
		g.warmth.ensure(g.offset(from), g.offset(min(to, g.end.Load())), fetch)
	default:
		first, _ := g.findRow(from)
		if last, _ := g.findRow(to - 1); first <= last && last < g.rows {
			a, _, firstErr := g.row(first)
			if b, _, err := g.row(last); err == nil && firstErr == nil {
				g.warmth.ensure(int64(a.at), int64(b.at)+int64(b.size), fetch)
			}
		}
	}
}

// header returns the header of the entry at a position, and the bytes after it.
func (g *segment) header(position uint64) (header, []byte, error) {
	data, err := g.from(position)
	if err != nil {
		return nil, nil, err
	}
	h := cutHeader(data, position, g.salt)
	if h == nil {
		return nil, nil, g.damage(position, "an entry's header is missing or fails its checksum")
	}
	if h.size() > uint64(len(data)-EntryHeaderSize) {
		return nil, nil, g.damage(position, "an entry is cut short")
	}
	return h, data[EntryHeaderSize:], nil
}

// entry verifies the entry at a position. Its data is mapped.
func (g *segment) entry(position uint64) (Entry, header, error) {
	h, rest, err := g.header(position)
	if err != nil {
		return Entry{}, nil, err
	}
	data := rest[:h.size():h.size()]
	if checksum(data) != h.dataCRC() {
		return Entry{}, nil, g.damage(position, "an entry fails its checksum")
	}
	return Entry{Term: h.term(), Index: h.index(), Type: h[8], Data: data, Position: position}, h, nil
}

// guard runs read, and returns blame's error if it faults: a mapped file was cut short or its disk failed.
func guard(read func() error, blame func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			if _, fault := cause.(interface{ Addr() uintptr }); !fault {
				panic(cause)
			}
			err = blame()
		}
	}()
	return read()
}

const unreadable = "the disk could not supply its bytes"

// guard blames a fault on the position that read had reached.
func (g *segment) guard(position *uint64, read func() error) error {
	return guard(read, func() error { return g.damage(*position, unreadable) })
}
