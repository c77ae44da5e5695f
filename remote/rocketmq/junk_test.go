package rocketmq_test

import (
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

// failOnWrite makes a logged error, such as a contained panic, fail the test.
type failOnWrite struct{ t *testing.T }

func (f failOnWrite) Write(line []byte) (int, error) {
	f.t.Errorf("the broker logged %s", line)
	return len(line), nil
}

func TestJunkIsAnsweredAndCrashesNothing(t *testing.T) {
	s := openShop(t, func(c *cluster.Config) {
		c.AsyncFlush, c.Logger = true, slog.New(slog.NewTextHandler(failOnWrite{t}, &slog.HandlerOptions{Level: slog.LevelError}))
	})
	codes := []int32{10, 11, 12, 14, 15, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 41, 42, 46, 105, 310, 320, 361, 370, 400, 401, 200050, 200051, 200053, 200151}
	keys := strings.Fields(`topic consumerGroup group producerGroup queueId queueOffset sysFlag commitOffset maxMsgNums maxMsgBytes
		subscription expressionType offset delayLevel maxReconsumeTimes reconsumeTimes properties batch timestamp key maxNum
		beginTimestamp endTimestamp tranStateTableOffset commitLogOffset commitOrRollback recallHandle defaultTopic defaultTopicQueueNums
		invisibleTime initMode exp expType order extraInfo`)
	numbers := []string{"0", "0", "1", "-1", "5", "12", "2147483648", "9223372036854775807", "-9223372036854775808"}
	texts := []string{"", "orders", "%RETRY%billing", "%RETRY%", "%DLQ%billing", "TBW102", "SQL92", "true", "\xff\x00", "||", strings.Repeat("n", 300), "TRAN_MSG\x01true", "0 1 2 3 1 b 0 0"}
	bodies := []string{
		"", "null", "{", `{"clientID":"c","consumerDataSet":[{"groupName":"billing","subscriptionDataSet":[{"topic":"?"},{"topic":"orders"}]},{}]}`,
		`{"clientID":"c","consumerDataSet":[{"groupName":"billing","subscriptionDataSet":[{"topic":"orders"},{"topic":"orders","subString":"a"}]}]}`,
		`{"consumerGroup":"billing","topic":"orders","clientId":"c","mode":"POP","acks":[{"c":"billing","t":"orders","so":-1,"b":"/w=="},{}]}`,
		`{"consumerGroup":"billing","clientId":"c","mqSet":[{"topic":"orders","queueId":-1},{"topic":"orders"},{"topic":"%RETRY%billing"},{}]}`,
	}
	random, v := rand.New(rand.NewPCG(1, 2)), s.visit()
	for range 1500 {
		var fields []string
		for _, key := range keys {
			if roll := random.IntN(20); roll == 0 {
				fields = append(fields, key+"="+texts[random.IntN(len(texts))])
			} else if roll < 16 && key != "topic" && key != "consumerGroup" && key != "queueId" {
				fields = append(fields, key+"="+numbers[random.IntN(len(numbers))])
			}
		}
		code := codes[random.IntN(len(codes))]
		opaque := v.start(code, bodies[random.IntN(len(bodies))], fields...)
		for v.early[opaque] == nil {
			if err := v.read(); err != nil && code == wire.QueryConsumerOffset {
				v = s.visit()
				break
			} else if err != nil {
				t.Fatalf("request %d with %q: %v", code, fields, err)
			}
		}
	}
	v.fill(1)
}
