package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/troupemq/troupe/messages"
)

// ReadCredentials reads a file with the one line NAME:SECRET.
func ReadCredentials(file string) (name, secret string, err error) {
	text, err := readText(file)
	if errors.Is(err, os.ErrNotExist) && strings.Contains(file[len(filepath.VolumeName(file)):], ":") {
		// It may be the secret itself, which must not be repeated.
		return "", "", errors.New("no such credentials file; give the name of a file that holds NAME:SECRET, not the secret itself")
	}
	if err != nil {
		return "", "", err
	}
	if info, err := os.Stat(file); err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o004 != 0 {
		return "", "", fmt.Errorf("%s holds a secret, and every user of this machine can read it; chmod 600 it", file)
	}
	name, secret, _ = strings.Cut(text, ":")
	name, secret = strings.TrimSpace(name), strings.TrimSpace(secret)
	if secret == "" || strings.ContainsAny(secret, "\r\n") || messages.CheckUserName(name) != nil {
		return "", "", fmt.Errorf("%s must have the one line NAME:SECRET, as troupe user writes it", file)
	}
	return name, secret, nil
}

// readAccess never lets a file that asks RocketMQ for access control start a broker without.
func (l *loader) readAccess(c *Config) {
	access := &c.Node.Access
	if c.adminFile != "" {
		var err error
		if access.AdminName, access.AdminSecret, err = ReadCredentials(c.adminFile); err != nil {
			l.faults = append(l.faults, fmt.Errorf("%s: %w", l.sources["adminFile"], err))
		}
	}
	asked := ""
	for key, on := range map[string]bool{"aclEnable": c.acl, "authenticationEnabled": c.authentication, "authorizationEnabled": c.authorization} {
		if on {
			asked = cmp.Or(asked, l.sources[key]+": "+key)
		}
	}
	switch {
	case asked == "":
	case access.AllowAnonymous:
		l.faults = append(l.faults, fmt.Errorf("%s asks for logins, and %s allows anonymous clients; drop one", asked, l.sources["allowAnonymous"]))
	case c.adminFile == "":
		l.faults = append(l.faults, fmt.Errorf(`%s needs an admin: run "troupe user init admin.key", and set adminFile=admin.key. "troupe user import" then reads plain_acl.yml`, asked))
	}
}
