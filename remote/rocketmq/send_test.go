package rocketmq_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cluster/clustertest"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

func TestSendsOfOneReadKeepTheirOrderAndTheirOwnAnswers(t *testing.T) {
	v := openShop(t, func(c *cluster.Config) { c.MaxBodySize = 100 }).visit()
	v.fill(1, "queueId=1")
	batch := string(wire.AppendBatchEntry(wire.AppendBatchEntry(nil, wire.BatchEntry{Body: []byte("c")}), wire.BatchEntry{Body: []byte("d")}))
	first, frames := v.header.Opaque+1, []byte{}
	sends := []struct {
		code                int32
		body, field, offset string
	}{
		{wire.SendMessage, "a", "flag=0", "0"},
		{wire.SendMessage, "other", "queueId=1", "1"},
		{wire.SendMessage, "b", "flag=0", "1"},
		{wire.SendMessage, strings.Repeat("too large", 20), "flag=0", ""},
		{wire.SendBatch, batch, "flag=0", "2"},
		{wire.SendBatch, batch[:len(batch)-1], "flag=0", ""},
		{wire.SendMessage, "bad delay", "properties=DELAY\x01soon", ""},
		{wire.SendMessage, "long properties", "properties=k\x01" + strings.Repeat("v", 70_000), ""},
		{wire.SendMessage, "bad number", "sysFlag=x", ""},
		{wire.SendMessage, "e", "flag=0", "4"},
	}
	for i, send := range sends {
		v.header.Binary = i%2 == 0
		frames = append(frames, v.frame(send.code, send.body, send.field)...)
	}
	v.write(frames)
	var ids []string
	for i, send := range sends {
		response := v.response(first + int32(i))
		same(t, response.Binary, i%2 == 0)
		same(t, response.Fields.Text("queueOffset"), send.offset)
		if send.offset == "" {
			v.expect(wire.MessageIllegal, response)
		} else if send.body != "other" {
			ids = append(ids, strings.Split(response.Fields.Text("msgId"), ",")...)
		}
	}
	pulled := v.pull(0, "sysFlag=4")
	same(t, bodiesOf(pulled), "a b c d e")
	for record := range messages.Records(pulled.Body) {
		same(t, ids[record.Offset()], string(messages.AppendOffsetID(nil, record.StoreHost(), record.Position())))
	}
}

func TestUnsupportedRequestsAndBadFrames(t *testing.T) {
	s := openShop(t)
	good, bad := s.visit(), s.visit()
	good.expect(wire.NotSupported, good.call(9999, ""))
	bad.write([]byte("\x00\x00\x00\x07\x00\x00\x00\x03{]}"))
	if remark := bad.response(-1).Remark; !strings.Contains(remark, "garbled") {
		t.Errorf("the last word is %q", remark)
	}
	same(t, bad.read(), io.EOF)
	good.fill(1)
}

func TestAutoCreationCanBeOff(t *testing.T) {
	v := openShop(t, func(c *cluster.Config) { c.DisableAutoCreate = true }).visit()
	v.expect(wire.TopicNotFound, v.call(wire.GetRoute, "", "topic=TBW102"))
	v.expect(wire.TopicNotFound, v.call(wire.SendMessage, "m", "topic=new", "defaultTopic=TBW102"))
}

func TestEachBrokerNameCountsItsOwnQueues(t *testing.T) {
	t.Parallel()
	nodes := clustertest.StartCluster(t, 3, func(c *cluster.Config) { c.BrokerGroups = 2 })
	names := visit(t, nodes.Brokers[0].Addr())
	routeOf := func(topic string) (route wire.Route) {
		must(t, wire.Unmarshal(names.ok(wire.GetRoute, "", "topic="+topic).Body, &route))
		return route
	}
	brokers := routeOf("TBW102").Brokers
	same(t, len(brokers), 2)
	for _, broker := range []wire.BrokerData{brokers[1], brokers[0]} {
		v := visit(t, broker.Addresses[0])
		waitUntil(t, "a send is stored", func() bool {
			return v.call(wire.SendMessage, broker.Name, "queueId=2", "defaultTopic=TBW102", "defaultTopicQueueNums=3").Code == wire.Success
		})
		pulled := v.expect(wire.Success, v.pull(0, "queueId=2", "sysFlag=6", "suspendTimeoutMillis=10000", "maxMsgNums=1"))
		same(t, bodiesOf(pulled), broker.Name)
		same(t, messages.Record(pulled.Body).QueueID(), 2)
	}
	waitUntil(t, "the name server knows the topic", func() bool { return names.call(wire.GetRoute, "").Code == wire.Success })
	same(t, fmt.Sprint(routeOf("orders").Queues), "[{broker-a 6 3 0 3} {broker-b 6 3 0 3}]")
}

func TestFirstTransactionOutcomeStands(t *testing.T) {
	v := openShop(t).visit()
	for body, outcomes := range map[string][]string{"kept": {"8", "8", "12"}, "dropped": {"12", "8"}} {
		half := v.ok(wire.SendMessage, body, "sysFlag=4", "properties=TRAN_MSG\x01true\x02PGROUP\x01shops\x02UNIQ_KEY\x01"+body)
		var position uint64
		_, err := fmt.Sscanf(half.Fields.Text("msgId")[16:], "%X", &position)
		must(t, err)
		for _, outcome := range outcomes {
			v.ok(wire.EndTransaction, "", "producerGroup=shops", "commitOrRollback="+outcome,
				"tranStateTableOffset="+half.Fields.Text("queueOffset"), fmt.Sprint("commitLogOffset=", position))
		}
	}
	same(t, bodiesOf(v.pull(0, "sysFlag=4")), "kept")
}

// BenchmarkSend keeps 64 sends of 1 KiB in flight. Its allocations include those of reading the responses.
func BenchmarkSend(b *testing.B) {
	v := openShop(b, func(c *cluster.Config) { c.AsyncFlush = true }).visit()
	var frames []byte
	for i := range 64 {
		frames = append(frames, v.frame(wire.SendMessageV2, strings.Repeat("x", 1024), fmt.Sprint("queueId=", i%2), "i=UNIQ_KEY\x017F000001\x02TAGS\x01placed")...)
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i%64 == 0 {
			v.write(frames)
		}
		if response, err := wire.Read(v.in); err != nil || response.Code != wire.Success {
			b.Fatal(response, err)
		}
	}
}
