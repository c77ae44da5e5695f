package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/troupemq/troupe/cluster/clustertest"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/access"
)

func TestSecretsThatEveryoneCanReadAreRefused(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no such mode")
	}
	dir := t.TempDir()
	identity, line := filepath.Join(dir, "identity"), filepath.Join(dir, "line")
	if _, err := clustertest.WriteIdentity(identity); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(line, []byte("root:a long secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{identity, line} { // As Kubernetes mounts them.
		if err := os.Symlink(file, file+".link"); err != nil {
			t.Fatal(err)
		}
	}
	for mode, refused := range map[os.FileMode]bool{0o600: false, 0o440: false, 0o644: true} {
		if os.Chmod(identity, mode) != nil || os.Chmod(line, mode) != nil {
			t.Fatal("cannot change the mode")
		}
		_, tlsErr := access.ServerTLS(access.TLSFiles{Certificate: identity + ".link", Key: identity + ".link"}, slog.New(slog.DiscardHandler))
		_, adminErr := load(t, "", nil, "--admin-file", line+".link")
		_, keyErr := load(t, "", nil, "--cluster-key-file", line+".link")
		for i, err := range []error{tlsErr, adminErr, keyErr} {
			if (err != nil) != refused || refused && !strings.Contains(err.Error(), "chmod 600") {
				t.Errorf("secret %d with mode %o: %v", i, mode, err)
			}
		}
	}
}

func FuzzCredentials(f *testing.F) {
	for _, seed := range []string{"shop:secret\n", "\ufeff shop : a:b \r\n", "\xff\xfea\x00:\x00b\x00", "a:b\nc:d", ":", ""} {
		f.Add([]byte(seed))
	}
	file := filepath.Join(f.TempDir(), "key")
	read := func(t *testing.T, text []byte) (string, string, error) {
		if err := os.WriteFile(file, text, 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadCredentials(file)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		name, secret, err := read(t, text)
		if err != nil {
			return
		}
		if messages.CheckUserName(name) != nil || secret == "" || strings.ContainsAny(secret, "\r\n") {
			t.Fatalf("accepted the name %q with the secret %q", name, secret)
		}
		if again, same, err := read(t, []byte(name+":"+secret+"\r\n")); err != nil || again != name || same != secret {
			t.Fatalf("%q and %q came back as %q and %q: %v", name, secret, again, same, err)
		}
	})
}
