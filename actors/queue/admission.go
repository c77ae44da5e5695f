package queue

import (
	"math"
	"strconv"
	"time"

	"github.com/troupemq/troupe/actors/clock"
	"github.com/troupemq/troupe/actors/port"
	"github.com/troupemq/troupe/actors/sequencer"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/compress"
)

// reckoning reads the clock for a send at most once, and only if some record has a wait.
type reckoning struct {
	clock *clock.Clock
	at    time.Time
}

func (r *reckoning) now() time.Time {
	if r.at.IsZero() {
		r.at = r.clock.Now()
	}
	return r.at
}

// admit checks a send's records and marks the delayed and half ones with their due times.
func admit(call *messages.Call, topic string, settings *port.Settings, clock *clock.Clock, bodyLimit int) (*messages.Admitted, error) {
	size := len(call.Request.Records)
	if size == 0 {
		return nil, messages.Fail(messages.Code_CODE_BAD_REQUEST, "the send has no message")
	}
	send := call.Request.GetSend()
	admitted := &messages.Admitted{Call: call, Plain: send.Repeats != messages.Repeats_REPEATS_BY_CONTENT_TOO}
	reckoned := reckoning{clock: clock}
	for count, rest := 1, call.Request.Records; len(rest) > 0; count++ {
		var record messages.Record
		var err error
		if record, rest, err = messages.CutRecord(rest); err != nil {
			return nil, err
		}
		if len(rest) > 0 && size > messages.MaxSendSize {
			return nil, messages.Fail(messages.Code_CODE_TOO_LARGE, "the send has %d bytes; the limit is %d", size, messages.MaxSendSize)
		}
		if count > messages.MaxSendCount {
			return nil, messages.Fail(messages.Code_CODE_TOO_LARGE, "the send has more messages than the limit of %d", messages.MaxSendCount)
		}
		if err := record.Check(topic, min(settings.MaxBodySize, bodyLimit)); err != nil {
			return nil, err
		}
		if send.WaitingCopies {
			admitted.Plain = false
			if err := checkWaitingCopy(send, record, clock); err != nil {
				return nil, err
			}
			continue
		}
		var asked sendOptions
		if send.CopiesAt == nil {
			// RocketMQ's Java client inflates without a bound, and drops the rest of a pull at a body that does not inflate.
			if err := compress.Check(record.Body(), record.Flags(), bodyLimit); err != nil {
				return nil, err
			}
			asked = readOptions(record.Properties())
			asked.keyed = asked.keyed && send.Repeats != messages.Repeats_REPEATS_UNRECOGNISED
		}
		due, err := asked.due(settings, &reckoned)
		if err == nil && asked.half && record.IsHalf() {
			due, err = firstCheck(record, due != 0 || asked.keyed, settings, &reckoned)
		}
		if err != nil {
			return nil, err
		}
		record.SetDueMs(due)
		if due != 0 {
			admitted.ReckonedMs = reckoned.now().UnixMilli()
		}
		admitted.Plain = admitted.Plain && due == 0 && !asked.keyed && !asked.placed
	}
	return admitted, nil
}

// checkWaitingCopy checks a record that states its own due time.
func checkWaitingCopy(send *messages.Send, record messages.Record, clock *clock.Clock) error {
	const maxNameSize = 64
	switch name := record.Properties().Get(messages.PropertyMigratedDelay); {
	case send.CopiesAt != nil || record.IsHalf():
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "a waiting copy can have neither an offset nor an open transaction")
	case len(name) == 0 || len(name) > maxNameSize:
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "a waiting copy needs 1 to %d bytes in its property %s", maxNameSize, messages.PropertyMigratedDelay)
	case record.DueMs() <= 0 || record.DueMs() > clock.Now().Add(messages.MaxDelay).UnixMilli():
		return messages.Fail(messages.Code_CODE_LIMIT, "a waiting copy needs a due time that is at most %d days ahead", messages.MaxDelay/(24*time.Hour))
	}
	return nil
}

// sendOptions is what a record's properties ask of the broker.
type sendOptions struct {
	level, seconds, ms, deliverMs []byte
	keyed, half                   bool
	// placed says that the properties have a say in the record's queue.
	placed bool
}

func readOptions(properties messages.Properties) (options sendOptions) {
	for name, value := range properties.All() {
		switch string(name) {
		case messages.PropertyDelayLevel:
			options.level = value
		case messages.PropertyDelaySeconds:
			options.seconds = value
		case messages.PropertyDelayMs:
			options.ms = value
		case messages.PropertyDeliverMs:
			options.deliverMs = value
		case messages.PropertyIdempotencyKey:
			options.keyed = true
		case messages.PropertyHalf:
			options.half = true
		case messages.PropertyPriority, messages.PropertyLiteTopic:
			options.placed = true
		}
	}
	return options
}

// due returns when the record falls due, or zero for at once. The precedence is RocketMQ's.
func (o *sendOptions) due(settings *port.Settings, reckoned *reckoning) (int64, error) {
	if len(o.level)+len(o.seconds)+len(o.ms)+len(o.deliverMs) == 0 {
		return 0, nil
	}
	var values [4]int64
	for i, text := range [...][]byte{o.level, o.seconds, o.ms, o.deliverMs} {
		var err error
		if values[i], err = strconv.ParseInt(string(text), 10, 64); err != nil && len(text) > 0 {
			return 0, messages.Fail(messages.Code_CODE_BAD_REQUEST, "the delay %q is not a whole number", messages.Text(text, 64))
		}
	}
	now, limit := reckoned.now(), messages.MaxDelay.Milliseconds()
	var due int64
	switch level, seconds, ms, deliverMs := values[0], values[1], values[2], values[3]; {
	case level > 0:
		return sequencer.DueAfter(now, settings.Rules.Level(level)), nil
	case seconds > 0 || ms > 0:
		if seconds > 0 {
			ms = min(seconds, math.MaxInt32) * 1000
		}
		due = sequencer.DueAfter(now, time.Duration(min(ms, 2*limit))*time.Millisecond)
	case deliverMs > now.UnixMilli():
		due = deliverMs
	}
	if due > now.UnixMilli()+limit+1 {
		return 0, messages.Fail(messages.Code_CODE_LIMIT, "the delay is longer than the limit of %d days", messages.MaxDelay/(24*time.Hour))
	}
	return due, nil
}

// firstCheck checks a half message, and returns when its producer group is first asked about it.
func firstCheck(half messages.Record, delayedOrKeyed bool, settings *port.Settings, reckoned *reckoning) (int64, error) {
	if delayedOrKeyed {
		return 0, messages.Fail(messages.Code_CODE_BAD_REQUEST, "a transactional message can have neither a delay nor an idempotency key")
	}
	if err := messages.CheckGroup(string(half.Properties().Get(messages.PropertyProducerGroup))); err != nil {
		return 0, messages.Fail(messages.Code_CODE_BAD_NAME, "a transactional message needs a producer group in its property %s: %v", messages.PropertyProducerGroup, err)
	}
	wait := settings.Rules.Checks.Timeout
	if text := half.Properties().Get(messages.PropertyCheckAfter); len(text) > 0 {
		seconds, err := strconv.ParseInt(string(text), 10, 64)
		if limit := int64(messages.MaxDelay / time.Second); err != nil || seconds > limit {
			return 0, messages.Fail(messages.Code_CODE_BAD_REQUEST, "%s is %q, not a whole number of seconds up to %d", messages.PropertyCheckAfter, messages.Text(text, 64), limit)
		}
		if seconds >= 0 { // RocketMQ's -1 means the default.
			wait = time.Duration(seconds) * time.Second
		}
	}
	return sequencer.DueAfter(reckoned.now(), wait), nil
}
