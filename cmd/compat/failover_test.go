package compat

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/troupemq/troupe/cmd/internal/localcluster"
	"github.com/troupemq/troupe/cmd/internal/process"
)

// roundTime outlasts the 30 s after which clients refresh their routes.
const roundTime = 40 * time.Second

func startCluster(t *testing.T) *localcluster.Cluster {
	if !*failover || original() {
		t.Skip("ask for it with -failover")
	}
	return startThreeNodes(t, "--broker-groups", "3")
}

func startThreeNodes(t *testing.T, flags ...string) *localcluster.Cluster {
	executable := filepath.Join(t.TempDir(), "troupe")
	if output, err := exec.Command("go", "build", "-o", executable, "github.com/troupemq/troupe/cmd/troupe").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, output)
	}
	nodes, err := localcluster.Start(t.Context(), localcluster.Options{
		Executable: executable, Dir: t.TempDir(), Nodes: 3, FreePorts: true, Flags: flags,
	})
	check(t, err)
	t.Cleanup(func() { check(t, nodes.Close()) })
	return nodes
}

// TestFailoverOfJava kills one leader under all the Java clients at once.
func TestFailoverOfJava(t *testing.T) {
	if *javaClients == "" {
		t.Skip("name the clients with -java")
	}
	nodes, running := startCluster(t), map[string]*process.Process{}
	for _, client := range chosenJavaClients() {
		jvm, err := process.Start(compiled(t, client, "Failover", strings.ReplaceAll(nodes.Addr(), ",", ";")))
		check(t, err)
		t.Cleanup(jvm.Kill)
		running[client] = jvm
	}
	for _, jvm := range running {
		if _, err := jvm.Stdout.AwaitMatch(t.Context(), regexp.MustCompile("READY")); err != nil {
			t.Fatalf("%v\n%s", err, jvm.Stderr)
		}
	}
	seen, err := nodes.AwaitReady(t.Context(), nil)
	check(t, err)
	nodes.Node(seen.Groups[0].Leader).Kill()
	for client, jvm := range running {
		report, err := jvm.Stdout.AwaitMatch(t.Context(), regexp.MustCompile(`.* acknowledged .*\n`))
		if err != nil {
			t.Fatalf("%s: %v\n%s", client, err, jvm.Stderr)
		}
		t.Logf("%s: %s", client, report[0])
	}
}

// TestFailoverOfGo kills the leaders of two broker groups in turn, and reports the waits that clients see.
func TestFailoverOfGo(t *testing.T) {
	nodes := startCluster(t)
	s := sceneAt(t, strings.Split(nodes.Addr(), ","), producer.WithSendMsgTimeout(3*time.Second))
	arrivals := &inbox{t: t}
	handle := func(message *primitive.MessageExt) consumer.ConsumeResult {
		arrivals.add(&primitive.MessageExt{Message: primitive.Message{Body: message.Body}, BornTimestamp: message.BornTimestamp, StoreTimestamp: time.Now().UnixMilli()})
		return consumer.ConsumeSuccess
	}
	s.awaitSharing(s.consume(reader{handle: handle}), s.consume(reader{handle: handle}))
	for group := range 2 {
		seen, err := nodes.AwaitReady(t.Context(), nil)
		check(t, err)
		victim, first := nodes.Node(seen.Groups[group].Leader), len(arrivals.all())
		acknowledged, failed, gap := s.sendThrough(victim.Kill)
		awaitBodies(acknowledged, arrivals)
		var slowest int64
		for _, message := range arrivals.all()[first:] {
			slowest = max(slowest, message.StoreTimestamp-message.BornTimestamp)
		}
		t.Logf("killed %s: %d sends acknowledged and %d failed, longest gap between acknowledgements %v; %d deliveries, the slowest after %d ms",
			victim.Name, len(acknowledged), failed, gap.Round(time.Millisecond), len(arrivals.all())-first, slowest)
		check(t, victim.Start())
	}
}

// sendThrough sends for one round, early in which the fault strikes.
func (s *scene) sendThrough(fault func()) (acknowledged []string, failed int, longestGap time.Duration) {
	defer time.AfterFunc(time.Second, fault).Stop()
	last := time.Now()
	for end := last.Add(roundTime); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		body := unique("m")
		if _, err := s.producer.SendSync(s.Context(), s.message(body)); err != nil {
			failed++
			continue
		}
		acknowledged, longestGap, last = append(acknowledged, body), max(longestGap, time.Since(last)), time.Now()
	}
	return acknowledged, failed, longestGap
}
