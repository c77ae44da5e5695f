package config

import (
	"strings"
	"testing"
)

func TestSecretGivenAsAFileNameIsNotRepeated(t *testing.T) {
	if _, _, err := ReadCredentials("admin:hunter2"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v", err)
	}
}
