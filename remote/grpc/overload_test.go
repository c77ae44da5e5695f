package grpc_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/grpc/wire"
)

func TestCallsThatWaitForCreditAreLimited(t *testing.T) {
	const size, maxWaiting = 2 << 10, 256
	const calls = maxWaiting + 2 // The connection has credit for one.
	stalled := make(chan struct{})
	resume := sync.OnceFunc(func() { close(stalled) })
	defer resume()
	s := openShop(t, func(c *cluster.Config) {
		c.AsyncFlush, c.Lab.ReplyTimeout, c.Lab.ConnectionBytes = true, time.Hour, 2*size
		c.Lab.Intercept = func(kind string, message proto.Message) {
			if request, ok := message.(*messages.Request); ok && kind == "MessageQueue" && len(request.Records) > size {
				<-stalled
			}
		}
	})
	s.send(order("a"))
	large, statuses := batch(order(strings.Repeat("a", size))), make(chan *wire.Status, calls)
	for range calls {
		go func() {
			var outcome wire.Outcome
			_ = s.Call(s.ctx, "SendMessage", large, &outcome) // A failure leaves no status.
			statuses <- outcome.Status
		}()
	}
	s.expect(<-statuses, wire.Code_TOO_MANY_REQUESTS, "limit of 256 waiting calls")
	s.ok(s.another().status("Heartbeat", &wire.HeartbeatRequest{}))
	resume()
	served := 0
	for range calls - 1 {
		if status := <-statuses; status.GetCode() != wire.Code_TOO_MANY_REQUESTS {
			s.ok(status)
			served++
		}
	}
	if served < maxWaiting {
		t.Errorf("only %d calls were served", served)
	}
}

func TestAClientThatLeavesALargeMessageUnreadIsCutOff(t *testing.T) {
	s := openShop(t, func(c *cluster.Config) { c.Lab.WriteTimeout = 100 * time.Millisecond })
	s.send(order(strings.Repeat("a", 256<<10)))
	slow := visit(t, s.broker.Node().GRPCAddr(), insecure.NewCredentials(), grpc.WithStaticStreamWindowSize(64<<10))
	telemetry, _ := slow.introduce(&wire.Settings{Subscription: &wire.Subscription{Group: billing}})
	unread, err := slow.conn.NewStream(slow.ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+wire.Service+"/ReceiveMessage", grpc.ForceCodecV2(wire.Codec{}))
	must(t, err)
	must(t, unread.SendMsg(receiveRequest(waiting(patience))))
	if err := telemetry.RecvMsg(&wire.TelemetryCommand{}); err == nil || slow.ctx.Err() != nil {
		t.Errorf("the connection stayed open: %v", err)
	}
}

func TestAMessageThatIsTooLargeForItsClientHoldsUpNoOther(t *testing.T) {
	s := openShop(t, func(c *cluster.Config) { c.DelayLevels = []time.Duration{time.Hour} })
	s.send(order(strings.Repeat("a", 256<<10)), order("b"))
	small := visit(t, s.broker.Node().GRPCAddr(), insecure.NewCredentials(),
		grpc.WithStaticStreamWindowSize(64<<10), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(128<<10)))
	if _, _, err := small.Receive(small.ctx, receiveRequest(waiting(patience))); err == nil {
		t.Fatal("the client took the large message")
	}
	if attempt := small.receive("b")[0].SystemProperties.DeliveryAttempt; attempt != 1 {
		t.Errorf("the other message came as attempt %d", attempt)
	}
	group, err := s.native().DescribeGroup(s.ctx, "billing", "orders")
	if must(t, err); !strings.Contains(group.Topics[0].LastError, "too large for the client") {
		t.Errorf("the group stands at %+v", group.Topics[0])
	}
}
