package store

import (
	"errors"
	"fmt"
	"path/filepath"
)

// Errors to match with errors.Is.
var (
	ErrNewerFormat = errors.New("it was written in a newer format; upgrade TroupeMQ")
	ErrLocked      = errors.New("it is locked by another process")
	ErrUnwritable  = errors.New("it is not writable")
	ErrClosed      = errors.New("the store is closed")
	// ErrTrimmed means that retention has removed the offset, entry or record.
	ErrTrimmed = errors.New("it has been trimmed")
	// ErrNoRecord means that no retained message starts at the position.
	ErrNoRecord = errors.New("no message starts at that position")
)

// DamageError reports bytes that were once on disk and are now wrong or missing.
type DamageError struct {
	File string
	// Position counts from the start of the log in a segment, and from the start of any other file.
	Position uint64
	Reason   string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at position %d: %s", e.File, e.Position, e.Reason)
}

const fileMissing = "the file is missing"

// IsDamage reports whether an error is or wraps a *DamageError.
func IsDamage(err error) bool {
	_, ok := errors.AsType[*DamageError](err)
	return ok
}

// InLog reports whether the damage is at a position of the log, for which a peer may have a patch.
func (e *DamageError) InLog() bool {
	extension := filepath.Ext(e.File)
	return extension == "."+logKind.name || extension == "."+sparseKind.name
}
