package actors

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store"
	"github.com/troupemq/troupe/store/disk"
)

// SpareSuffix names the second copy of an identity file. Nothing else could tell what it said.
const SpareSuffix = ".spare"

// WriteIdentity replaces an identity file, its spare first.
func WriteIdentity(fs disk.FS, path string, identity *messages.Identity) error {
	encoded, err := identity.MarshalVT()
	if err == nil {
		err = store.WriteFile(fs, path+SpareSuffix, encoded)
	}
	if err != nil {
		return err
	}
	return store.WriteFile(fs, path, encoded)
}

// ReadIdentity reads an identity file or else its spare, and mends the one from the other if it can.
func ReadIdentity(fs disk.FS, path string) (*messages.Identity, error) {
	encoded, err := store.ReadFile(fs, path)
	spare, spareErr := store.ReadFile(fs, path+SpareSuffix)
	switch {
	case errors.Is(err, store.ErrNewerFormat), err != nil && spareErr != nil:
		return nil, err
	case err != nil:
		encoded, _ = spare, store.WriteFile(fs, path, spare)
	case !bytes.Equal(encoded, spare):
		_ = store.WriteFile(fs, path+SpareSuffix, encoded)
	}
	identity := &messages.Identity{}
	return identity, identity.UnmarshalVT(encoded)
}

func writeIdentity(config Config, identity *messages.Identity) error {
	return WriteIdentity(config.Store.FS, filepath.Join(config.Store.Dir, IdentityFile), identity)
}

func readIdentity(config Config) (*messages.Identity, error) {
	return ReadIdentity(config.Store.FS, filepath.Join(config.Store.Dir, IdentityFile))
}

// PeekIdentity changes nothing. It returns the identity if either copy has it, and what is wrong with the first.
func PeekIdentity(path string) (*messages.Identity, error) {
	encoded, err := store.ReadFile(nil, path)
	if err != nil {
		var spareErr error
		if encoded, spareErr = store.ReadFile(nil, path+SpareSuffix); spareErr != nil {
			return nil, err
		}
	}
	identity := &messages.Identity{}
	return identity, errors.Join(err, identity.UnmarshalVT(encoded))
}

// RemoveIdentity deletes an identity file and its spare.
func RemoveIdentity(path string) error {
	return errors.Join(os.RemoveAll(path+SpareSuffix), os.RemoveAll(path))
}
