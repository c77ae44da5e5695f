package chaos_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupemq/troupe/cmd/chaos"
	"github.com/troupemq/troupe/cmd/chaos/history"
)

var planted = flag.Bool("planted", false, "build a broker with each planted bug, and see it caught")

// plantedBugs exist only in the overlay of a test's build.
var plantedBugs = []struct {
	name, file, sound, buggy string
	experiment               string
	breaks                   history.Promise
}{
	{
		"acknowledge before sync", "actors/flusher.go",
		"must(f.sync())", "f.background.Go(func() { _ = f.sync() })",
		"power-cut", history.NoLoss,
	},
	{
		"ignore the fencing number", "actors/sequencer/leases.go",
		" && cursor.Fence == fence", "",
		"consumers", history.OneOwner,
	},
	{
		// Skipping one with messages would stop the broker at once, which is too easy to notice.
		"skip a replayed entry", "actors/applied.go",
		"if err := l.apply(entry); err != nil {",
		`if batch, _, _ := messages.OpenBatch(entry.Data); entry.Index > 100 && len(batch.GetRuns()) == 0 {
			l.mark = store.Mark{Index: entry.Index, Term: entry.Term, End: l.mark.End + store.EntryHeaderSize + uint64(len(entry.Data))}
		} else if err := l.apply(entry); err != nil {`,
		"kill", history.ProgressKept,
	},
	{
		"drop a timer", "actors/agenda.go",
		"a.schedule.Pop()", "a.schedule.Pop()\nif timer.Ticket == 50 { continue }",
		"clocks", history.NoLoss,
	},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			path, err := filepath.Abs("../../" + bug.file)
			source := read(t, path)
			if found := strings.Count(source, bug.sound); err != nil || found != 1 {
				t.Fatalf("the bug no longer applies: %s has %q %d times; plant it anew", bug.file, bug.sound, found)
			}
			if !*planted {
				return
			}
			experiment, _ := chaos.Find(bug.experiment)
			experiment.Patience = 15 * time.Second
			executable := buildWith(t, path, strings.Replace(source, bug.sound, bug.buggy, 1))
			result := run(t, experiment, chaos.Options{Seed: 1, Executable: executable})[0]
			t.Log(chaos.Verdict(result), result.Promises.Of(bug.breaks).Examples)
			if !slices.Contains(result.Promises.Broken(), bug.breaks) {
				t.Errorf("%s did not find %s broken", bug.experiment, bug.breaks)
			}
		})
	}
}

// buildWith builds the troupe command with one file replaced.
func buildWith(t *testing.T, path, source string) (executable string) {
	dir := t.TempDir()
	executable, patched, overlay := filepath.Join(dir, "troupe.exe"), filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	mapping, _ := json.Marshal(map[string]map[string]string{"Replace": {path: patched}})
	for name, text := range map[string][]byte{patched: []byte(source), overlay: mapping} {
		if err := os.WriteFile(name, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", executable, "../troupe").CombinedOutput(); err != nil {
		t.Fatalf("the bug no longer compiles: %v\n%s", err, output)
	}
	return executable
}
