package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/troupemq/troupe/store/disk"
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// seal appends the checksum of all of data.
func seal(data []byte) []byte { return be.AppendUint32(data, checksum(data)) }

// sealed reports whether data ends with the checksum of the rest.
func sealed(data []byte) bool {
	end := len(data) - crc32.Size
	return end >= 0 && be.Uint32(data[end:]) == checksum(data[:end])
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		dst = be.AppendUint64(dst, number)
	}
	return dst
}

// kind is a sort of file. Each starts with a preamble that no version will change:
//
//	magic 8, format version 4, CRC 4
type kind struct{ name, magic string }

const (
	formatVersion = 1
	preambleSize  = 16
	tempSuffix    = ".tmp"
)

var (
	logKind        = kind{"log", "TROUPLOG"}
	sparseKind     = kind{"sparse", "TROUPSPA"}
	indexKind      = kind{"index", "TROUPIDX"}
	keysKind       = kind{"keys", "TROUPKEY"}
	checkpointKind = kind{"checkpoint", "TROUPCKP"}
	voteKind       = kind{"vote", "TROUPVOT"}
	manifestKind   = kind{"manifest", "TROUPMAN"}
	dataKind       = kind{"data", "TROUPDAT"}
	patchKind      = kind{"patch", "TROUPFIX"}
	installKind    = kind{"install", "TROUPSNP"}
)

func (k kind) preamble() []byte { return seal(be.AppendUint32([]byte(k.magic), formatVersion)) }

// check judges the first bytes of a file.
func (k kind) check(path string, data []byte) error {
	if len(data) < preambleSize || !sealed(data[:preambleSize]) || string(data[:len(k.magic)]) != k.magic {
		return &DamageError{path, 0, "it does not start like a " + k.name + " file"}
	}
	if version := be.Uint32(data[len(k.magic):]); version > formatVersion {
		return fmt.Errorf("%s has format version %d and this build reads %d: %w", path, version, formatVersion, ErrNewerFormat)
	}
	return nil
}

// file names the file with this number.
func (k kind) file(number uint64) string { return fmt.Sprintf("%020d.%s", number, k.name) }

// numbers picks out the files of this kind, in the order given.
func (k kind) numbers(names []string) []uint64 {
	var numbers []uint64
	for _, name := range names {
		digits, _, _ := strings.Cut(name, ".")
		if number, err := strconv.ParseUint(digits, 10, 64); err == nil && name == k.file(number) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// folder is a directory of a file system.
type folder struct {
	fs  disk.FS
	dir string
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }
func (f folder) list() ([]string, error) { return f.fs.List(f.dir) }
func (f folder) sync() error             { return f.fs.SyncDir(f.dir) }

// make durably creates the directory and its parents, unless they exist.
func (f folder) make() error {
	parent := folder{f.fs, filepath.Dir(f.dir)}
	err := f.fs.Mkdir(f.dir)
	if errors.Is(err, fs.ErrNotExist) && parent.dir != f.dir {
		if err = parent.make(); err == nil {
			err = f.fs.Mkdir(f.dir)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return parent.sync()
}

// remove deletes files, if they exist.
func (f folder) remove(names ...string) error {
	for _, name := range names {
		if err := f.fs.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// open opens a file that ought to exist, and returns its size.
func (f folder) open(name string) (disk.File, int64, error) {
	file, err := f.fs.Open(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, &DamageError{f.path(name), 0, fileMissing}
	} else if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

func (f folder) read(name string) ([]byte, error) {
	file, size, err := f.open(name)
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err = file.ReadAt(data, 0)
	return data, errors.Join(err, file.Close())
}

// fileWriters have buffers far larger than most files.
var fileWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 128<<10) }}

// write makes a file appear whole and durably, or not at all. The writer keeps its first error, so
// fill need not check.
func (f folder) write(name string, fill func(w *bufio.Writer) error) error {
	temp := name + tempSuffix
	if err := f.remove(temp); err != nil {
		return err
	}
	file, err := f.fs.Create(f.path(temp))
	if err != nil {
		return err
	}
	w := fileWriters.Get().(*bufio.Writer)
	defer fileWriters.Put(w)
	w.Reset(io.NewOffsetWriter(file, 0))
	if err = fill(w); err == nil {
		err = w.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.fs.Rename(f.path(temp), f.path(name))
	}
	if err != nil {
		_ = f.remove(temp) // Open clears away what is left.
		return err
	}
	return f.sync()
}

func (f folder) writeBytes(name string, data []byte) error {
	return f.write(name, func(w *bufio.Writer) error { _, err := w.Write(data); return err })
}

// message is the body of a file that consists of a preamble, a protobuf message and a checksum.
type message interface {
	MarshalVT() ([]byte, error)
	UnmarshalVT([]byte) error
}

func (k kind) encode(body message) ([]byte, error) {
	data, err := body.MarshalVT()
	return seal(append(k.preamble(), data...)), err
}

func (k kind) decode(path string, data []byte, body message) error {
	if err := k.check(path, data); err != nil {
		return err
	}
	if len(data) < preambleSize+crc32.Size || !sealed(data) || body.UnmarshalVT(data[preambleSize:len(data)-crc32.Size]) != nil {
		return &DamageError{path, preambleSize, "its contents fail their checksum"}
	}
	return nil
}

func (f folder) save(k kind, name string, body message) error {
	data, err := k.encode(body)
	if err != nil {
		return err
	}
	return f.writeBytes(name, data)
}

func (f folder) load(k kind, name string, body message) error {
	data, err := f.read(name)
	if err != nil {
		return err
	}
	return k.decode(f.path(name), data, body)
}
