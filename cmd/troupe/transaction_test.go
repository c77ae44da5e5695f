//go:build unix

package main

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/troupemq/troupe/client"
)

func TestAnOperatorEndsTransactionsThatOutlivedAKill(t *testing.T) {
	t.Parallel()
	b := serve(t)
	c, err := client.Dial(bounded(t), b.address(), client.WithTimeout(patience))
	check(t, err)
	producer, err := c.NewTransactionProducer("checkout", func(context.Context, *client.Delivery) client.Outcome { return client.Unknown })
	check(t, err)
	var ids []string
	for _, body := range []string{"kept", "dropped"} {
		tx, err := producer.Begin(bounded(t), "orders", client.Message{Body: []byte(body)})
		check(t, err)
		ids = append(ids, tx.ID)
	}
	check(t, c.Close())
	b.halt(syscall.SIGKILL)
	b.start()
	if list := b.run("transaction", "list"); !strings.Contains(list, ids[0]) || !strings.Contains(list, ids[1]) {
		t.Fatalf("the list lacks %q:\n%s", ids, list)
	}
	b.run("transaction", "commit", ids[0], "--force")
	b.run("transaction", "rollback", ids[1], "--force")
	b.spawn("transaction", "commit", ids[1], "--force").exits(1, "no open transaction")
	sameLines(t, b.drain("orders"), "kept\n")
}
