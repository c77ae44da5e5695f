package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/troupemq/troupe/actors"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store"
	"github.com/troupemq/troupe/store/disk"
)

// dataDir is a node's folder:
//
//	node              its identity, and the last layout that it knew
//	reserve           room that is given up when the disk fills
//	broker-N/         its replica of broker group N
//	broker-N.aside/   the last replica that it had to give up, kept for an operator to inspect
type dataDir struct {
	path string
	fs   disk.FS
}

func (d dataDir) identityPath() string { return filepath.Join(d.path, "node") }

func (d dataDir) replicaPath(broker uint32) string {
	return filepath.Join(d.path, fmt.Sprintf("broker-%d", broker))
}

// identify returns the directory's identity, giving an empty one the name asked for or else the fallback.
func (d dataDir) identify(name, fallback string) (*messages.Identity, error) {
	encoded, err := store.ReadFile(d.fs, d.identityPath())
	identity := &messages.Identity{}
	if errors.Is(err, fs.ErrNotExist) {
		identity.Id, identity.Node = actors.NewID(), name
		fill(&identity.Node, fallback)
		return identity, d.save(identity)
	}
	if err = errors.Join(err, identity.UnmarshalVT(encoded)); err != nil {
		return nil, err
	}
	if name != "" && name != identity.Node {
		return nil, fmt.Errorf("the data directory %s belongs to node %q, not %q", d.path, identity.Node, name)
	}
	return identity, nil
}

func (d dataDir) save(identity *messages.Identity) error {
	encoded, err := identity.MarshalVT()
	if err != nil {
		return err
	}
	return store.WriteFile(d.fs, d.identityPath(), encoded)
}

// replicas lists the broker groups that have a complete replica here.
func (d dataDir) replicas() ([]uint32, error) {
	entries, err := os.ReadDir(d.path)
	var brokers []uint32
	for _, entry := range entries {
		var broker uint32
		if _, err := fmt.Sscanf(entry.Name(), "broker-%d", &broker); err != nil || entry.Name() != filepath.Base(d.replicaPath(broker)) {
			continue
		}
		if _, err := os.Stat(filepath.Join(d.replicaPath(broker), actors.IdentityFile)); !errors.Is(err, fs.ErrNotExist) {
			brokers = append(brokers, broker)
		}
	}
	return brokers, err
}

// setAside moves a replica's folder, if there is one, out of the way of a new one.
func (d dataDir) setAside(broker uint32) (string, error) {
	path := d.replicaPath(broker)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	aside := path + ".aside"
	return aside, errors.Join(os.RemoveAll(aside), os.Rename(path, aside))
}

// remove deletes the identity first, so that an interrupted removal leaves no replica with holes.
func (d dataDir) remove(broker uint32) error {
	if err := os.Remove(filepath.Join(d.replicaPath(broker), actors.IdentityFile)); err != nil {
		return err
	}
	return os.RemoveAll(d.replicaPath(broker))
}
