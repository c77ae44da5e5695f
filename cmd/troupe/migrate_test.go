//go:build unix

package main

import (
	"regexp"
	"testing"
)

func TestMigrateReportsAndRepeats(t *testing.T) {
	t.Parallel()
	source, target := serve(t), serve(t)
	source.feed(numbered("order", 50), "send", "orders").exits(0)
	for _, copied := range []string{"50", "0"} {
		if got := target.run("migrate", source.address()); !regexp.MustCompile(`(?s)orders +4 +50 +50 +` + copied + `\n.*Not carried:\n +store times`).MatchString(got) {
			t.Fatalf("want %s copied, got\n%s", copied, got)
		}
	}
	target.spawn("migrate", source.address(), "--topic", "odrers").exits(1, `no topic "odrers"`)
	target.spawn("migrate", "nowhere").exits(2, "host:port")
}
