package store

// EntryHeaderSize is the distance from an entry's position to its data. The next entry starts right
// after the data, even in another segment.
//
//	 0 data length 4    4 data CRC 4    8 type 1, zeros 3    12 term 8    20 index 8
//	28 synced position 8    36 commit index 8    44 header CRC 4
//
// The header CRC is mixed with the entry's position and its segment's random salt, so that nothing
// in a message's body passes for a header when recovery searches beyond bad bytes.
const EntryHeaderSize = 48

const (
	atHeaderCRC  = 44
	maxEntrySize = 1 << 30
)

// Entry is one entry of the log.
type Entry struct {
	Term, Index uint64
	// Type is zero if Data is a batch (see messages.OpenBatch). Other types are opaque.
	Type     uint8
	Data     []byte
	Position uint64
}

// End returns the position after the entry.
func (e *Entry) End() uint64 { return e.Position + EntryHeaderSize + uint64(len(e.Data)) }

// Mark is a place between entries: the entry before it, and the position after that entry.
type Mark struct{ Index, Term, End uint64 }

func (e *Entry) mark() Mark { return Mark{e.Index, e.Term, e.End()} }

// header is a verified entry header.
type header []byte

func (h header) size() uint64    { return uint64(be.Uint32(h)) }
func (h header) dataCRC() uint32 { return be.Uint32(h[4:]) }
func (h header) term() uint64    { return be.Uint64(h[12:]) }
func (h header) index() uint64   { return be.Uint64(h[20:]) }
func (h header) synced() uint64  { return be.Uint64(h[28:]) }
func (h header) commit() uint64  { return be.Uint64(h[36:]) }

func appendHeader(dst []byte, e *Entry, synced, commit uint64, salt uint32) []byte {
	start := len(dst)
	dst = be.AppendUint32(be.AppendUint32(dst, uint32(len(e.Data))), checksum(e.Data))
	dst = appendNumbers(append(dst, e.Type, 0, 0, 0), e.Term, e.Index, synced, commit)
	return be.AppendUint32(dst, headerCRC(dst[start:], e.Position, salt))
}

func headerCRC(h []byte, position uint64, salt uint32) uint32 {
	return checksum(h[:atHeaderCRC]) ^ uint32(position) ^ salt
}

// cutHeader returns the header that data starts with, or nil.
func cutHeader(data []byte, position uint64, salt uint32) header {
	if len(data) < EntryHeaderSize {
		return nil
	}
	h := header(data[:EntryHeaderSize])
	if h[9]|h[10]|h[11] != 0 || h.index() == 0 || be.Uint32(h[atHeaderCRC:]) != headerCRC(h, position, salt) {
		return nil
	}
	return h
}
