//go:build unix

package chaos

import "syscall"

func pause(m *member) error { return m.Signal(syscall.SIGSTOP) }

// resume fails only for a process that has ended, which its watcher reports.
func resume(m *member) { _ = m.Signal(syscall.SIGCONT) }
