// Command troupe is the TroupeMQ broker and its command-line client.
package main

import (
	"os"

	"github.com/troupemq/troupe/cmd/internal/cli"
)

func main() {
	paceCollector()
	os.Exit(cli.Run(os.Args[1:]))
}
