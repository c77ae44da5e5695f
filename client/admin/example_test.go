package admin_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cluster"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A reset is planned first, so that its effect can be shown before it is made.
func ExampleClient_PlanReset() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "troupe-example"))
	defer func() { _ = os.RemoveAll(dir) }()
	node := must(cluster.Start(cluster.Config{DataDir: dir, NameServerListen: "127.0.0.1:0", Listen: "127.0.0.1:0"}))
	defer node.Close()
	c := must(admin.Dial(ctx, node.Addr(), client.WithTimeout(time.Minute)))
	defer c.Close()

	must(c.CreateTopic(ctx, "orders", client.WithQueues(1)))
	must(c.SendBatch(ctx, "orders", make([]client.Message, 3)))

	plan := must(c.PlanReset(ctx, admin.ResetRequest{Group: "billing", Topic: "orders", To: admin.ToOffset(2), Create: true}))
	fmt.Println("the lag goes from", plan.Queues[0].LagBefore, "to", plan.Queues[0].LagAfter)
	fmt.Println("error:", c.Reset(ctx, plan))
	fmt.Println("lag:", must(c.DescribeGroup(ctx, "billing", "")).Lag)
	// Output:
	// the lag goes from 3 to 1
	// error: <nil>
	// lag: 1
}
