//go:build !linux

package disk

func (f osFile) Allocate(_, to int64) error { return f.Truncate(to) }

func populate([]byte) bool { return false }
