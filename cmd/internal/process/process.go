package process

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"time"
)

// Process is a started command.
type Process struct {
	*exec.Cmd
	// Stdout and Stderr keep each stream that the command did not direct elsewhere.
	Stdout, Stderr *Output
	exited         chan struct{}
}

// Start starts the command. The caller ends it with Kill or Stop.
func Start(command *exec.Cmd) (*Process, error) {
	p := &Process{Cmd: command, exited: make(chan struct{})}
	p.Stdout, p.Stderr = newOutput(p), newOutput(p)
	if command.Stdout == nil {
		command.Stdout = p.Stdout
	}
	if command.Stderr == nil {
		command.Stderr = p.Stderr
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = command.Wait() // ProcessState has the outcome.
		close(p.exited)
	}()
	return p, nil
}

// Exited is closed once the process has ended and its output is complete.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill ends the process as kill -9 does, and waits for that.
func (p *Process) Kill() {
	_ = p.Process.Kill() // It may have ended by itself.
	<-p.exited
}

// Stop sends SIGTERM, and fails unless the process exits 0 within the time. Either way it has ended.
func (p *Process) Stop(patience time.Duration) error {
	defer p.Kill()
	_ = p.Process.Signal(syscall.SIGTERM) // It may have ended by itself.
	select {
	case <-p.exited:
		if !p.ProcessState.Success() {
			return p.failure(p.ProcessState.String())
		}
		return nil
	case <-time.After(patience):
		return p.failure(fmt.Sprintf("still running %v after SIGTERM", patience))
	}
}

func (p *Process) failure(what string) error {
	stderr := p.Stderr.String()
	return fmt.Errorf("%s: %s; its stderr ends:\n%s", p.Cmd, what, stderr[max(0, len(stderr)-4000):])
}

// Output is all that a process has written to one stream.
type Output struct {
	process *Process
	mu      sync.Mutex
	text    []byte
	lines   int
	grown   chan struct{}
}

func newOutput(p *Process) *Output { return &Output{process: p, grown: make(chan struct{})} }

func (o *Output) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text, o.lines = append(o.text, text...), o.lines+bytes.Count(text, []byte("\n"))
	close(o.grown)
	o.grown = make(chan struct{})
	return len(text), nil
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}

// AwaitLines waits until there are at least so many whole lines.
func (o *Output) AwaitLines(ctx context.Context, lines int) error {
	return o.await(ctx, fmt.Sprintf("%d lines", lines), func() bool { return o.lines >= lines })
}

// AwaitMatch waits until the output matches, and returns the match and its groups.
func (o *Output) AwaitMatch(ctx context.Context, pattern *regexp.Regexp) (match []string, err error) {
	err = o.await(ctx, fmt.Sprintf("%q", pattern), func() bool {
		match = pattern.FindStringSubmatch(string(o.text))
		return match != nil
	})
	return match, err
}

func (o *Output) await(ctx context.Context, what string, holds func() bool) error {
	for exited := false; ; {
		o.mu.Lock()
		held, grown := holds(), o.grown
		o.mu.Unlock()
		if held {
			return nil
		}
		if exited {
			return o.process.failure(fmt.Sprintf("%v before it printed %s", o.process.ProcessState, what))
		}
		select {
		case <-grown:
		case <-o.process.exited:
			exited = true
		case <-ctx.Done():
			return o.process.failure(fmt.Sprintf("%v while waiting for %s", context.Cause(ctx), what))
		}
	}
}
