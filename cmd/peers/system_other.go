//go:build !linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/troupemq/troupe/cmd/internal/process"
)

var errNotLinux = errors.New("measuring needs Linux")

func cpuTime(int) (time.Duration, error)                     { return 0, errNotLinux }
func setPaused(*os.Process, bool)                            {}
func flushDisk(string) error                                 { return errNotLinux }
func touchMemory(int) error                                  { return errNotLinux }
func evict(string, []int) error                              { return errNotLinux }
func startWithSlowSyncs(*exec.Cmd) (*process.Process, error) { return nil, errNotLinux }
