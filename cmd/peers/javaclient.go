package main

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupemq/troupe/cmd/internal/jvm"
	"github.com/troupemq/troupe/cmd/internal/load"
)

//go:embed Load.java
var javaLoad []byte

// javaClient is a generator in one JVM, which drives both brokers through RocketMQ's own client.
type javaClient struct {
	*lab
	in      io.Writer
	replies *bufio.Scanner
}

func (l *lab) javaClientCase(ctx context.Context) error {
	source := filepath.Join(l.dir, "Load.java")
	if err := os.WriteFile(source, javaLoad, 0o600); err != nil {
		return err
	}
	command := jvm.Java(ctx, l.dir, "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-cp", os.Getenv(classPathVariable), source)
	command.Stderr = os.Stderr
	in, err := command.StdinPipe()
	if err != nil {
		return err
	}
	out, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return err
	}
	defer command.Wait() //nolint:errcheck // Every answer has been checked.
	defer in.Close()
	return l.besideRocketMQ(ctx, "Java client "+rocketMQVersion, javaClient{l, in, bufio.NewScanner(out)})
}

// ask sends Load.java a line, and reads the numbers of its answer.
func (j javaClient) ask(line string, numbers ...any) error {
	if _, err := fmt.Fprintln(j.in, line); err != nil {
		return err
	}
	for j.replies.Scan() {
		if answer, ok := strings.CutPrefix(j.replies.Text(), "RESULT "); ok {
			_, err := fmt.Sscan(answer, numbers...)
			return err
		}
	}
	return fmt.Errorf("the JVM ended during %q", line)
}

func (j javaClient) askThroughput(line string) (t load.Throughput, err error) {
	err = j.ask(line, &t.Messages, &t.Elapsed)
	t.PerSecond = float64(t.Messages) / max(t.Elapsed, time.Nanosecond).Seconds()
	return t, err
}

func (j javaClient) send(_ context.Context, b remotingBroker, topic string) (sent load.Sent, err error) {
	sent.Throughput, err = j.askThroughput(fmt.Sprintf("send %s %s %d %d %d", b.address, topic, j.size, j.inFlight, j.duration))
	return sent, err
}

func (j javaClient) read(_ context.Context, b remotingBroker, topic string, _ *load.Run, count uint64) (load.Throughput, error) {
	return j.askThroughput(fmt.Sprintf("read %s %s %d", b.address, topic, count))
}

func (j javaClient) arrive(_ context.Context, b remotingBroker, topic string) (l load.Latency, err error) {
	err = j.ask(fmt.Sprintf("arrive %s %s %d %d %d", b.address, topic, j.size, j.rate, j.duration), &l.P50, &l.P99, &l.Max)
	return l, err
}
