package browser

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cmd/internal/console/consoletest"
)

func inParallel(t testing.TB, count int, do func(i int) error) {
	t.Helper()
	var doing errgroup.Group
	doing.SetLimit(64)
	for i := range count {
		doing.Go(func() error { return do(i) })
	}
	consoletest.Check(t, doing.Wait())
}

// timePage runs in the page, which leaves out the driver's round trips. Reading a height forces the layout.
const timePage = `{
	const main = document.querySelector('main'), started = performance.now();
	window.took = 0;
	new MutationObserver((_, observer) => {
		if (main.ariaBusy !== 'false' || !main.offsetHeight) return;
		window.took = performance.now() - started;
		observer.disconnect();
	}).observe(main, {attributeFilter: ['aria-busy']});
	location.hash = %q;
}`

// BenchmarkPages times each page from the click until it is drawn, and a scrape. There are 100 topics of 100
// queues, each with a message. Each of 1,000 groups lags in every queue of one topic, and has a member.
func BenchmarkPages(b *testing.B) {
	const topics, queues, groups = 100, 100, 1000
	site, ctx := consoletest.Start(b, 1, 0), b.Context()
	topic := func(i int) string { return fmt.Sprint("topic-", i%topics) }
	inParallel(b, topics, func(i int) error {
		_, err := site.Client.CreateTopic(ctx, topic(i), client.WithQueues(queues))
		return err
	})
	inParallel(b, topics*queues, func(i int) error {
		_, err := site.Client.Send(ctx, topic(i), client.Message{Body: []byte("order")}, client.WithQueue(i/topics))
		return err
	})
	inParallel(b, groups, func(i int) error {
		// The member's own topic does not exist, so that this process spends its time on the pages.
		site.Consume("quiet", fmt.Sprint("group-", i), func(context.Context, *client.Delivery) error { return nil }, client.WithHandlers(1))
		return site.Register(topic(i), fmt.Sprint("group-", i))
	})
	site.AwaitGroup("group-999", "has its member", func(g admin.Group) bool { return len(g.Members) == 1 })

	b.Run("scrape", func(b *testing.B) {
		for b.Loop() {
			response, err := http.Get(site.URL + "metrics")
			consoletest.Check(b, err)
			size, err := io.Copy(io.Discard, response.Body)
			consoletest.Check(b, err)
			consoletest.Check(b, response.Body.Close())
			b.ReportMetric(float64(size), "bytes")
		}
	})
	shown := openTab(b, site)
	for _, page := range []string{"overview", "doctor", "topics", "topic?name=topic-7", "groups", "group?name=group-7", "messages?topic=topic-7", "delays", "letters", "cluster", "actors"} {
		b.Run(page, func(b *testing.B) {
			shown := &tab{b, shown.ctx}
			var total float64
			for b.Loop() {
				shown.visit("nothing")
				evaluate[string](shown, fmt.Sprintf(timePage, "#/"+page))
				shown.await(`window.took && !document.querySelector('.problem')`)
				total += evaluate[float64](shown, "took")
			}
			b.ReportMetric(total*1e6/float64(b.N), "ns/op")
		})
	}
}
