package compat

import (
	"regexp"
	"strings"
	"testing"

	"github.com/troupemq/troupe/cmd/internal/process"
)

// TestJavaPop needs TroupeMQ, since it also checks what RocketMQ does not promise of receipts and dead letters.
func TestJavaPop(t *testing.T) {
	if *javaClients == "" || original() {
		t.Skip("name the clients with -java")
	}
	for _, client := range chosenJavaClients() {
		if !strings.HasPrefix(client, "5.") {
			continue
		}
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			runScenarios(t, client, "Pop")
		})
		t.Run(client+" with the leader killed", func(t *testing.T) {
			t.Parallel()
			popThroughFailover(t, client)
		})
	}
}

func popThroughFailover(t *testing.T, client string) {
	nodes := startThreeNodes(t, "--broker-groups", "1")
	jvm, err := process.Start(compiled(t, client, "Pop", strings.ReplaceAll(nodes.Addr(), ",", ";"), "false", "failover"))
	check(t, err)
	t.Cleanup(jvm.Kill)
	await := func(word string) {
		if _, err := jvm.Stdout.AwaitMatch(t.Context(), regexp.MustCompile(word)); err != nil {
			t.Fatalf("%v\n%s", err, jvm.Stderr)
		}
	}
	await("KILL")
	seen, err := nodes.AwaitReady(t.Context(), nil)
	check(t, err)
	nodes.Node(seen.Groups[0].Leader).Kill()
	await("SURVIVED")
}
