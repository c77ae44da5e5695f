package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/access"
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
	if err := access.CheckPrivate(file); err != nil {
		return "", "", err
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
	settings := &c.Node.Access
	if c.adminFile != "" {
		var err error
		if settings.AdminName, settings.AdminSecret, err = ReadCredentials(c.adminFile); err != nil {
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
	case settings.AllowAnonymous:
		l.faults = append(l.faults, fmt.Errorf("%s asks for logins, and %s allows anonymous clients; drop one", asked, l.sources["allowAnonymous"]))
	case c.adminFile == "":
		l.faults = append(l.faults, fmt.Errorf(`%s needs an admin: run "troupe user init admin.key", and set adminFile=admin.key. "troupe user import" then reads plain_acl.yml`, asked))
	}
}
