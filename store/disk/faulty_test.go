package disk

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, f *Faulty, path string, data []byte) File {
	t.Helper()
	file, err := f.Create(path)
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	_, err = file.WriteAt(data, 0)
	must(t, err, file.Sync())
	return file
}

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	f, dir := &Faulty{}, t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	files := map[string]File{}
	names := []string{"erased", "removed", "renamed", "replaced", "written.log"}
	for _, name := range names {
		files[name] = create(t, f, path(name), []byte(name))
	}
	must(t, f.SyncDir(dir))
	create(t, f, path("created"), nil)
	_, err := files["written.log"].WriteAt([]byte("something longer"), 3)
	must(t, err, files["erased"].Erase(2), f.Remove(path("removed")), f.Rename(path("renamed"), path("replaced")), f.PowerCut())
	if left, _ := OS.List(dir); !slices.Equal(left, names) || f.LogSyncs() != 1 {
		t.Errorf("left %v after %d log syncs", left, f.LogSyncs())
	}
	for _, name := range names {
		if data, err := os.ReadFile(path(name)); string(data) != name {
			t.Errorf("%s has %q, %v", name, data, err)
		}
	}
	if err := files["erased"].Sync(); !errors.Is(err, ErrPowerCut) {
		t.Errorf("a sync after the cut: %v", err)
	}
}

func TestTornPowerCutKeepsSomeSectorsBySeed(t *testing.T) {
	const size = 64 * sectorSize
	tear := func(seed uint64) []byte {
		f, path := &Faulty{SkipSyncs: true}, filepath.Join(t.TempDir(), "file")
		_, err := create(t, f, path, make([]byte, size)).WriteAt(bytes.Repeat([]byte{1}, size), 0)
		must(t, err, f.SyncDir(filepath.Dir(path)), f.TornPowerCut(seed))
		data, err := os.ReadFile(path)
		must(t, err)
		return data
	}
	first := tear(1)
	if kept := bytes.Count(first, []byte{1}); kept == 0 || kept == size || kept%sectorSize != 0 {
		t.Errorf("kept %d bytes", kept)
	}
	if !bytes.Equal(first, tear(1)) || bytes.Equal(first, tear(2)) {
		t.Error("the seed does not decide what is kept")
	}
}
