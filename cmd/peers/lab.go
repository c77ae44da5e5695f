package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/troupemq/troupe/cmd/internal/load"
	"github.com/troupemq/troupe/cmd/internal/process"
)

// lab is one run: its settings, and the folder that holds its binaries and data.
type lab struct {
	duration                                     time.Duration
	repeats, inFlight, rate, pending, backlogMiB int
	groups, idleQueues, connections              int
	size                                         int
	warmUp                                       time.Duration
	parent, profiles                             string
	json                                         bool

	out      io.Writer
	dir      string
	binaries map[string]string
	serial   int
}

func (l *lab) run(ctx context.Context, chosen []benchCase) (err error) {
	if l.dir, err = os.MkdirTemp(l.parent, "troupe-peers-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(l.dir)) }()
	if slices.ContainsFunc(chosen, func(c benchCase) bool { return isIsolated(c.name) }) && os.Getenv(classPathVariable) == "" {
		return l.runIsolated(ctx)
	}
	l.binaries = map[string]string{}
	for _, c := range chosen {
		if err := c.run(l, ctx); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

// unique returns a name that this run has not used.
func (l *lab) unique(prefix string) string {
	l.serial++
	return fmt.Sprintf("%s-%03d", prefix, l.serial)
}

// binary builds a main package, once.
func (l *lab) binary(ctx context.Context, importPath string) (string, error) {
	if l.binaries[importPath] == "" {
		path := filepath.Join(l.dir, l.unique("binary"))
		if output, err := exec.CommandContext(ctx, "go", "build", "-ldflags=-w", "-o", path, importPath).CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s (run this from cmd/peers): %w\n%s", importPath, err, output)
		}
		l.binaries[importPath] = path
	}
	return l.binaries[importPath], nil
}

// durability is what an acknowledgement means.
type durability string

const (
	synced  durability = "sync"  // On the disk.
	written durability = "async" // With the operating system, so it survives the process but not the machine.
)

// system is a broker to measure. Another peer is another value of this type, listed in the cases.
type system struct {
	name string
	// command returns the command that runs the broker on dir.
	command func(ctx context.Context, l *lab, dir string, d durability) (*exec.Cmd, error)
	// ready matches the broker's output once it serves; its first group is the address.
	ready         *regexp.Regexp
	readyOnStderr bool
	dial          func(ctx context.Context, address string, m mode) (load.Driver, error)
	// The ways to send and to read, of which the fastest is measured. The empty mode is the plain way,
	// which holds no message back to fill a batch.
	sendModes, readModes []mode
	// The ways to acknowledge, each of which is measured, because they promise different things.
	ackModes []mode
}

// mode names a way to use a client.
type mode string

// broker is a running system.
type broker struct {
	*process.Process
	system  *system
	dir     string
	address string
	// startup is the time from starting the process until it was ready.
	startup time.Duration
}

// start runs a system on a new data directory.
func (l *lab) start(ctx context.Context, s *system, d durability) (*broker, error) {
	dir := filepath.Join(l.dir, l.unique(strings.ToLower(s.name)))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	return l.startIn(ctx, s, d, dir)
}

func (l *lab) startIn(ctx context.Context, s *system, d durability, dir string) (*broker, error) {
	command, err := s.command(ctx, l, dir, d)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	p, err := process.Start(command)
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	output := p.Stdout
	if s.readyOnStderr {
		output = p.Stderr
	}
	match, err := output.AwaitMatch(waiting, s.ready)
	if err != nil {
		p.Kill()
		return nil, err
	}
	return &broker{Process: p, system: s, dir: dir, address: match[1], startup: time.Since(started)}, nil
}

// discard stops the broker and deletes its data, so that no write of its own disturbs the next one.
func (b *broker) discard() {
	_ = b.Stop(5 * time.Second) // Its figures are taken and checked.
	_ = os.RemoveAll(b.dir)     // The lab's own removal reports what is left.
}

// use connects in the given mode for the length of work.
func (b *broker) use(ctx context.Context, m mode, work func(load.Driver) error) error {
	driver, err := b.system.dial(ctx, b.address, m)
	if err != nil {
		return err
	}
	return errors.Join(work(driver), driver.Close())
}

// cost is what a broker used during some work.
type cost struct {
	cpu time.Duration
	// The peaks, in bytes, of all resident memory and of the part that is not mapped files. The second
	// bounds the heap from above.
	resident, private uint64
}

func (b *broker) meter(work func() error) (cost, error) { return meter(b.Process.Process.Pid, work) }

func meter(pid int, work func() error) (c cost, err error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return c, err
	}
	before, err := proc.Stat()
	if err != nil {
		return c, err
	}
	ended := make(chan error, 1)
	go func() { ended <- work() }()
	for running := true; running; {
		select {
		case err = <-ended:
			running = false
		case <-time.After(100 * time.Millisecond):
		}
		if status, statusErr := proc.NewStatus(); statusErr == nil {
			c.resident, c.private = max(c.resident, status.VmRSS), max(c.private, status.RssAnon)
		}
	}
	after, statErr := proc.Stat()
	c.cpu = time.Duration((after.CPUTime() - before.CPUTime()) * float64(time.Second))
	return c, errors.Join(err, statErr)
}
