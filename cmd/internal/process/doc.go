// Package process runs a child process, keeps its output, and waits for what it prints. Benchmarks and
// tests use it for real brokers. A Process is safe for concurrent use.
package process
