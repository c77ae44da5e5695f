// Command peers benchmarks TroupeMQ beside other brokers in one run. From this folder, on Linux:
//
//	go run . [flags] [CASE...]
//
// Each broker is built from source, runs as its own process on loopback, and is driven through its own
// client by the load generator of troupe bench. Sides take turns, repeat after repeat, so that a busy
// moment on the machine hits them alike. Only ratios from one run mean anything.
//
// It is a module of its own, so that the peers stay out of TroupeMQ's go.mod.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/troupemq/troupe/cmd/internal/load"
	"github.com/troupemq/troupe/cmd/internal/show"
)

// benchCase is a group of comparisons that can be asked for by name.
type benchCase struct {
	name, about string
	byDefault   bool
	run         func(*lab, context.Context) error
}

var cases = []benchCase{
	{"send", "sends of 128 B and 1 KiB in each flush mode", true, (*lab).sendCase},
	{"read", "reading a backlog, without and with acknowledgements", true, (*lab).readCase},
	{"latency", "send to arrival at a fixed rate", true, (*lab).latencyCase},
	{"group-commit", "messages per sync, with 256 senders and an injected 2 ms sync", true, (*lab).groupCommitCase},
	{"start", "start to ready, and idle memory", true, (*lab).startCase},
	{"queues", "10,000 active queues against 8", true, (*lab).queuesCase},
	{"lateness", "how late delayed messages arrive at a steady rate", true, (*lab).latenessCase},
	{"delays", "memory and lateness with -pending delays", false, (*lab).delaysCase},
	{"backlog", "memory, and ready after kill -9, with a -backlog", false, (*lab).backlogCase},
	{"secure", "sends with TLS and a login against plain ones", true, (*lab).secureCase},
	{"connections", "memory with -connections idle clients", false, (*lab).connectionsCase},
	{"replicated", "sends to three replicas", false, (*lab).replicatedCase},
	{"failover", "sends while a leader is killed or moved, nodes restart, or the CPUs are saturated", false, (*lab).failoverCase},
	{"idle", "CPU of three idle nodes with -groups and -idle-queues", false, (*lab).idleCase},
	{"sizing", "idle costs of three and nine nodes, with one broker group and with -groups", false, (*lab).sizingCase},
}

// isolatedCases need a JDK, Maven and root, so "all" leaves them out. With one of them the run gets a network of its own.
var isolatedCases = []benchCase{
	{"rocketmq", "sends, reads and arrival beside RocketMQ, over its protocol; needs a JDK, Maven and root", false, (*lab).rocketMQCase},
	{"rocketmq-java", "the same through RocketMQ's Java client", false, (*lab).javaClientCase},
}

func isIsolated(name string) bool {
	return slices.ContainsFunc(isolatedCases, func(c benchCase) bool { return c.name == name })
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	l := &lab{out: stdout}
	flags := flag.NewFlagSet("peers", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.DurationVar(&l.duration, "duration", 600*time.Millisecond, "how long each measurement sends; backlogs to read grow with it")
	flags.IntVar(&l.repeats, "repeats", 3, "measurements of each side")
	flags.IntVar(&l.inFlight, "in-flight", 64, "unacknowledged messages in the send case")
	flags.IntVar(&l.size, "size", 1024, "bytes in a body in the rocketmq cases")
	flags.DurationVar(&l.warmUp, "warm-up", 6*time.Second, "how long RocketMQ runs each workload before it is measured")
	flags.IntVar(&l.rate, "rate", 2000, "messages a second in the latency, lateness, delays and failover cases")
	flags.IntVar(&l.pending, "pending", 10_000_000, "pending messages in the delays case")
	flags.IntVar(&l.backlogMiB, "backlog", 10<<10, "MiB of bodies in the backlog case")
	flags.IntVar(&l.groups, "groups", 64, "broker groups in the idle and sizing cases")
	flags.IntVar(&l.idleQueues, "idle-queues", 100_000, "queues in the idle case")
	flags.IntVar(&l.connections, "connections", 10_000, "connections in the connections case")
	flags.StringVar(&l.parent, "dir", os.TempDir(), "where the brokers keep their data; use a real disk")
	flags.StringVar(&l.profiles, "profiles", "", "keep a CPU profile of each TroupeMQ broker in this folder")
	flags.BoolVar(&l.json, "json", false, "print each comparison, with every sample, as a line of JSON")
	flags.Usage = func() { usage(flags) }
	if flags.Parse(args) != nil {
		return 2
	}
	chosen, err := choose(flags.Args())
	if err == nil && min(int(l.duration), l.repeats, l.inFlight, l.rate, l.pending, l.groups, l.idleQueues, l.connections, l.backlogMiB) <= 0 {
		err = errors.New("every number must be above zero")
	}
	if err == nil && l.size < load.MinSize {
		err = fmt.Errorf("a body has at least %d bytes", load.MinSize)
	}
	if err != nil {
		fmt.Fprintln(stderr, "peers:", err)
		return 2
	}
	if err := l.run(ctx, chosen); err != nil {
		fmt.Fprintln(stderr, "peers:", err)
		return 1
	}
	return 0
}

func usage(flags *flag.FlagSet) {
	fmt.Fprintln(flags.Output(), "Usage: go run . [flags] [all | CASE...]\n\nCases (* runs by default):")
	table := show.NewTable(flags.Output())
	for _, c := range slices.Concat(cases, isolatedCases) {
		table.Row(map[bool]string{true: "*"}[c.byDefault], c.name, c.about)
	}
	_ = table.Flush() // There is nowhere else to report to.
	fmt.Fprintln(flags.Output(), "\nFlags:")
	flags.PrintDefaults()
}

func choose(names []string) (chosen []benchCase, err error) {
	for _, name := range names {
		if name != "all" && !isIsolated(name) && !slices.ContainsFunc(cases, func(c benchCase) bool { return c.name == name }) {
			return nil, fmt.Errorf("there is no case %q; -help lists them, and flags come first", name)
		}
	}
	for _, c := range slices.Concat(cases, isolatedCases) {
		if len(names) == 0 && c.byDefault || slices.Contains(names, c.name) || slices.Contains(names, "all") && !isIsolated(c.name) {
			chosen = append(chosen, c)
		}
	}
	return chosen, nil
}
