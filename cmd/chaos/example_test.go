package chaos_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/troupemq/troupe/cmd/chaos"
)

// The program's main or TestMain must have called chaos.HandleChild.
func ExampleRun() {
	dir, err := os.MkdirTemp("", "report")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	results, err := chaos.Run(context.Background(), chaos.Experiment{
		Duration: time.Second,
		Cluster:  chaos.Topology{Nodes: 1},
		Workload: chaos.Workload{Consumers: 1, Messages: []chaos.MessageKind{chaos.Plain, chaos.Ordered}},
		Faults:   []chaos.Fault{{Kind: chaos.Kill, At: 100 * time.Millisecond, For: 100 * time.Millisecond}},
	}, chaos.Options{Seed: 1, Dir: dir})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(results[0].Held, results[0].Faults[0].Kind)
	// Output: true kill
}
