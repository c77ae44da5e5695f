// Package cli is the troupe command: one file for each command, listed in root.go.
//
// A command's RunE returns an error instead of printing it or exiting. An error made by misuse exits 2,
// and any other exits 1. Its context ends on SIGINT or SIGTERM, and a second signal kills the process.
// Commands that talk to a broker get --server and --json from clientCommand, and print through report.
package cli
