package access

import (
	"fmt"
	"os"
	"runtime"
)

// CheckPrivate returns an error if every user of the machine can read a file that holds a secret. Its group may,
// since that is how Kubernetes and systemd hand a secret to a service. Other faults are left to whoever reads it.
func CheckPrivate(file string) error {
	if info, err := os.Stat(file); err == nil && runtime.GOOS != "windows" && info.Mode().IsRegular() && info.Mode().Perm()&0o004 != 0 {
		return fmt.Errorf("%s holds a secret, and every user of this machine can read it; chmod 600 it, or in Kubernetes mount it with defaultMode 0440 and an fsGroup", file)
	}
	return nil
}
