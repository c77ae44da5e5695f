package grpc_test

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // The protocol's.
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cluster/clustertest"
	"github.com/troupemq/troupe/remote/grpc/wire"
)

const patience = time.Minute

var orders, billing = &wire.Resource{Name: "orders"}, &wire.Resource{Name: "billing"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// shop is a broker, and a visitor of it.
type shop struct {
	*visitor
	broker *clustertest.Broker
}

func openShop(t testing.TB, options ...func(*cluster.Config)) *shop {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	broker := clustertest.Start(t, options...)
	return &shop{visit(t, broker.Node().GRPCAddr(), insecure.NewCredentials()), broker}
}

func (s *shop) native(options ...client.DialOption) *admin.Client {
	native, err := admin.Dial(s.t.Context(), s.broker.Addr(), options...)
	must(s.t, err)
	s.t.Cleanup(func() { _ = native.Close() })
	return native
}

func (s *shop) another() *visitor {
	return visit(s.t, s.broker.Node().GRPCAddr(), insecure.NewCredentials())
}

// visitor is one client, of the topic "orders" and the group "billing".
type visitor struct {
	wire.Client
	t    testing.TB
	ctx  context.Context
	conn *grpc.ClientConn
}

func visit(t testing.TB, address string, transport credentials.TransportCredentials, options ...grpc.DialOption) *visitor {
	usual := []grpc.DialOption{grpc.WithTransportCredentials(transport), grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16 << 20))}
	conn, err := grpc.NewClient("passthrough:///"+address, append(usual, options...)...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	return &visitor{wire.Client{Conn: conn}, t, metadata.AppendToOutgoingContext(ctx, wire.HeaderClientID, rand.Text()), conn}
}

// with returns a client on the same connection that sends more metadata.
func (v visitor) with(pairs ...string) *visitor {
	v.ctx = metadata.AppendToOutgoingContext(v.ctx, pairs...)
	return &v
}

func (v *visitor) signed(user, secret string, at time.Time) *visitor {
	dateTime, mac := at.UTC().Format("20060102T150405Z"), hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte(dateTime))
	return v.with(wire.HeaderDateTime, dateTime,
		wire.HeaderAuthorization, fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=%X", user, mac.Sum(nil)))
}

func (v *visitor) status(method string, request wire.Payload) *wire.Status {
	v.t.Helper()
	var outcome wire.Outcome
	must(v.t, v.Call(v.ctx, method, request, &outcome))
	return outcome.Status
}

func (v *visitor) expect(status *wire.Status, code wire.Code, cause string) {
	v.t.Helper()
	if status.GetCode() != code || !strings.Contains(status.GetMessage(), cause) {
		v.t.Fatalf("got %v; want %v with %q", status, code, cause)
	}
}

func (v *visitor) ok(status *wire.Status) {
	v.t.Helper()
	v.expect(status, wire.Code_OK, "")
}

func order(body string, changes ...func(*wire.SystemProperties)) *wire.Message {
	message := &wire.Message{Topic: orders, Body: []byte(body), SystemProperties: &wire.SystemProperties{MessageId: rand.Text()}}
	for _, change := range changes {
		change(message.SystemProperties)
	}
	return message
}

func batch(messages ...*wire.Message) *wire.SendMessageRequest {
	return &wire.SendMessageRequest{Messages: messages}
}

func (v *visitor) send(messages ...*wire.Message) []*wire.SendResultEntry {
	v.t.Helper()
	var response wire.SendMessageResponse
	must(v.t, v.Call(v.ctx, "SendMessage", batch(messages...), &response))
	v.ok(response.Status)
	return response.Entries
}

type receiveOption = func(*wire.ReceiveMessageRequest)

func hidden(duration time.Duration) receiveOption {
	return func(r *wire.ReceiveMessageRequest) { r.InvisibleDuration = wire.DurationOf(duration) }
}

func waiting(duration time.Duration) receiveOption {
	return func(r *wire.ReceiveMessageRequest) { r.LongPollingTimeout = wire.DurationOf(duration) }
}

func from(topic string) receiveOption {
	return func(r *wire.ReceiveMessageRequest) { r.MessageQueue.Topic = &wire.Resource{Name: topic} }
}

func pushed(r *wire.ReceiveMessageRequest) { r.AutoRenew, r.InvisibleDuration = true, nil }

func receiveRequest(options ...receiveOption) *wire.ReceiveMessageRequest {
	request := &wire.ReceiveMessageRequest{Group: billing, MessageQueue: &wire.MessageQueue{Topic: orders}, BatchSize: 32}
	for _, option := range append([]receiveOption{hidden(time.Hour), waiting(0)}, options...) {
		option(request)
	}
	return request
}

// receiveOnce does not wait, unless an option says so.
func (v *visitor) receiveOnce(options ...receiveOption) []*wire.Message {
	v.t.Helper()
	received, status, err := v.Receive(v.ctx, receiveRequest(options...))
	must(v.t, err)
	v.ok(status)
	return received
}

// receive fails unless the next messages have just these bodies, by which it sorts them.
func (v *visitor) receive(bodies string, options ...receiveOption) (received []*wire.Message) {
	v.t.Helper()
	wanted := strings.Fields(bodies)
	waitUntil(v.t, bodies+" have come", func() bool {
		received = append(received, v.receiveOnce(append(options, waiting(time.Second))...)...)
		return len(received) >= len(wanted)
	})
	slices.SortFunc(received, func(a, b *wire.Message) int { return slices.Compare(a.Body, b.Body) })
	if !slices.EqualFunc(received, wanted, func(m *wire.Message, body string) bool { return string(m.Body) == body }) {
		v.t.Fatalf("got %.2000s; want %.100q", fmt.Sprint(received), wanted)
	}
	return received
}

func (v *visitor) receiveNothing(options ...receiveOption) {
	v.t.Helper()
	if received := v.receiveOnce(options...); len(received) > 0 {
		v.t.Fatalf("got %v; want nothing", received)
	}
}

func ackRequest(messages ...*wire.Message) *wire.AckMessageRequest {
	request := &wire.AckMessageRequest{Group: billing, Topic: messages[0].Topic}
	for _, message := range messages {
		request.Entries = append(request.Entries, &wire.AckMessageEntry{ReceiptHandle: message.SystemProperties.ReceiptHandle})
	}
	return request
}

func (v *visitor) ack(messages ...*wire.Message) *wire.Status {
	v.t.Helper()
	return v.status("AckMessage", ackRequest(messages...))
}

func (v *visitor) hide(message *wire.Message, duration time.Duration) *wire.Status {
	v.t.Helper()
	return v.status("ChangeInvisibleDuration", &wire.ChangeInvisibleDurationRequest{
		Group: billing, Topic: message.Topic, ReceiptHandle: message.SystemProperties.ReceiptHandle, InvisibleDuration: wire.DurationOf(duration),
	})
}

// introduce opens the telemetry stream, and returns the broker's settings.
func (v *visitor) introduce(settings *wire.Settings) (grpc.ClientStream, *wire.Settings) {
	v.t.Helper()
	stream, err := v.Telemetry(v.ctx)
	must(v.t, err)
	must(v.t, stream.SendMsg(&wire.TelemetryCommand{Settings: settings}))
	var answer wire.TelemetryCommand
	must(v.t, stream.RecvMsg(&answer))
	v.ok(answer.Status)
	return stream, answer.Settings
}
