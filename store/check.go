package store

import (
	"fmt"
	"slices"
)

// Report is what Check found.
type Report struct {
	// Messages and Bytes count what was read and verified, trimmed or not.
	Messages, Bytes uint64
	// Damage is in files that nothing here can restore. It takes a peer, a backup or Salvage.
	Damage []*DamageError
	// Rebuildable is damage to derived files, which the store replaces by itself.
	Rebuildable []*DamageError
}

// Check verifies the log, checkpoints and indexes of a store that is not open, and changes nothing.
// Damage goes in the report; the error is for what kept it from looking.
func Check(dir string) (*Report, error) {
	y, err := surveyStore(Options{Dir: dir})
	if err != nil {
		return nil, fmt.Errorf("check %s: %w", dir, err)
	}
	y.close()
	return &y.Report, nil
}

// IsStore reports whether a directory holds a store.
func IsStore(dir string) bool {
	names, _ := Options{Dir: dir}.folder().list()
	return slices.Contains(names, voteKind.name) || slices.ContainsFunc(names, replaceable)
}
