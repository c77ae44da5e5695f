//go:build unix

package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func loadLine(round, line int) string {
	return fmt.Sprintf("round %d line %d %s", round, line, strings.Repeat("x", line%400))
}

// Each round kills the broker in the middle of an endless send. With segments this small, the log rolls
// every few hundred lines.
func TestKillUnderLoadKeepsEveryAcknowledgedLineInPlace(t *testing.T) {
	t.Parallel()
	for _, flush := range []string{"sync", "async"} {
		t.Run(flush, func(t *testing.T) {
			t.Parallel()
			b := newBroker(t, "--flush", flush, "--segment-size", "128KiB")
			type place struct {
				queue  int
				offset uint64
			}
			promised := map[place]string{}
			for round := range 3 {
				b.start()
				for i, receipt := range b.sendUntilKilled(round, 1500) {
					at := place{receipt.Queue, receipt.Offset}
					if receipt.Line != i+1 || promised[at] != "" {
						t.Fatalf("receipt %d is %+v; that place holds %q", i+1, receipt, promised[at])
					}
					promised[at] = loadLine(round, receipt.Line)
				}
			}
			start(t, b.serveCommand()).Kill() // Once more, during start-up.
			b.start()
			seen := map[string]bool{}
			for _, message := range decodeLines[record](t, b.drain("orders", "--json")) {
				at := place{message.Queue, message.Offset}
				if want, ok := promised[at]; seen[message.Body] || ok && want != message.Body {
					t.Fatalf("%+v holds %.40q (seen before: %v), want %.40q", at, message.Body, seen[message.Body], want)
				}
				seen[message.Body] = true
				delete(promised, at)
			}
			if len(promised) > 0 || len(b.segments()) < 3 {
				t.Errorf("%d acknowledged lines are lost, from %d segments", len(promised), len(b.segments()))
			}
		})
	}
}

// sendUntilKilled kills the broker once so many lines are acknowledged, and returns all the receipts.
func (b *broker) sendUntilKilled(round, lines int) []record {
	send, stdin := b.pipeTo("send", "orders", "--json")
	go func() {
		var err error
		for line := 1; err == nil && line <= 1_000_000; line++ {
			_, err = io.WriteString(stdin, loadLine(round, line)+"\n")
		}
	}()
	send.awaitLines(lines)
	b.Kill()
	send.Kill()
	printed := send.Stdout.String()
	return decodeLines[record](b.t, printed[:strings.LastIndexByte(printed, '\n')+1])
}

func TestKillWhileDelaysFallDueReleasesEachOnce(t *testing.T) {
	t.Parallel()
	count := 100_000
	if raceDetector {
		count = 15_000
	}
	b := serve(t)
	b.run("topic", "create", "later")
	all := numbered("delayed", count)
	first := b.spawn("consume", "later", "--count", "1")
	// The kill comes with the first release, so the sender may have to ride it out.
	send := b.feed(all, "send", "later", "--delay", "1s", "--timeout", patience.String())
	first.exits(0)
	b.Kill()
	b.start()
	b.run("consume", "later", "--count", fmt.Sprint(count/4))
	b.Kill()
	b.start()
	send.exits(0)
	b.run("consume", "later", "--count", fmt.Sprint(count))
	sameLines(t, b.drain("later"), all)
}
