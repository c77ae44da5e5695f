package client

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/client/internal/link"
	"github.com/troupemq/troupe/messages"
)

const (
	// probeWaitMs is the wait of a pop that may find the topics drained, which only its answer tells.
	probeWaitMs = 50
	// superviseInterval is how often the messages in hand are looked over.
	superviseInterval = 100 * time.Millisecond
)

// outlet is a SharedConsumer's dealings with one broker group. The tray's mutex guards it.
type outlet struct {
	tray   *tray
	broker uint32

	view    *messages.GroupView
	beatAt  time.Time
	failure *messages.Failure
	// drained says that the latest pop found nothing.
	joined, drained, left bool

	hauls                               []*haul
	heartbeat, pop, cancel, renew, exit errand
	finished, refused, unseen           outcomes
}

// outcomes is messages of which the broker has to be told one thing.
type outcomes struct {
	errand
	waiting, sent []*popped
}

func (d *outlet) held() iter.Seq[*popped] {
	return func(yield func(*popped) bool) {
		for _, h := range d.hauls {
			for i := 0; i < len(h.messages) && h.held > 0; i++ {
				if m := &h.messages[i]; m.held() && !yield(m) {
					return
				}
			}
		}
	}
}

// popper is the actor that keeps a SharedConsumer in its group, pops for it, extends what it holds and
// reports the outcomes.
type popper struct {
	errands
	consumer *SharedConsumer
	tray     *tray

	brokers     *link.Watch
	topics      []string
	superviseAt time.Time
}

func (a *popper) Receive(ctx actor.Context) {
	t := a.tray
	t.mu.Lock()
	defer t.mu.Unlock()
	a.now = time.Now()
	switch ctx.Message().(type) {
	case *actor.Started:
		a.begin(ctx.Self())
	case *messages.RepliesArrived:
		a.takeReplies()
	case *messages.ClientAlarm:
		a.cancelAlarm()
	case *messages.ProgressMade, *messages.RouteChanged:
	case *actor.Stopping, *actor.Restarting:
		a.cancelAlarm()
		a.brokers.Close()
		for _, watch := range t.routes {
			watch.Close()
		}
		return
	default:
		return
	}
	for known := len(a.consumer.client.link.Brokers()); len(t.outlets) < known && !t.closing; {
		t.outlets = append(t.outlets, &outlet{tray: t, broker: uint32(len(t.outlets))})
	}
	a.supervise()
	for _, d := range t.outlets {
		a.advance(d)
	}
	t.rung = false
	t.notify()
}

// begin takes over from a Popper that may have crashed with requests under way.
func (a *popper) begin(self *actor.PID) {
	c, t := a.consumer.client, a.tray
	a.prepare(c.system, self, c.link)
	a.brokers = c.link.Watch("", func() { c.system.Send(self, &messages.RouteChanged{}) })
	t.routes = map[string]*link.Watch{}
	for topic := range t.subscriptions.topics {
		t.routes[topic] = c.link.Watch(topic, func() {})
	}
	a.topics = append(slices.Sorted(maps.Keys(t.routes)), messages.RetryTopic(a.consumer.group))
	for _, d := range t.outlets {
		d.heartbeat, d.pop, d.cancel, d.renew, d.exit = errand{}, errand{}, errand{}, errand{}, errand{}
		for _, o := range [...]*outcomes{&d.finished, &d.refused, &d.unseen} {
			*o = outcomes{waiting: append(o.sent, o.waiting...)}
		}
	}
}

func (a *popper) request(d *outlet) *link.Call {
	return a.call(d.broker, a.consumer.client.settings.timeout)
}

// advance starts whatever the outlet lacks.
func (a *popper) advance(d *outlet) {
	if d.left {
		return
	}
	t := a.tray
	reported := a.report(d)
	if t.closing && d.pop.inFlight && a.due(&d.cancel) {
		a.sendCancel(d)
	}
	if t.closing && reported && !d.pop.inFlight && !slices.ContainsFunc(d.hauls, func(h *haul) bool { return h.held > 0 }) {
		if !d.heartbeat.inFlight && a.due(&d.exit) { // A heartbeat under way could make it a member again.
			a.sendLeave(d)
		}
		return
	}
	if d.joined && a.now.Before(d.beatAt) {
		a.wakeAt(d.beatAt)
	} else if a.due(&d.heartbeat) {
		a.sendHeartbeat(d)
	}
	if room := t.room(); d.joined && room > 0 && a.due(&d.pop) {
		a.sendPop(d, max(room/len(t.outlets), 1))
	}
}

func (a *popper) sendHeartbeat(d *outlet) {
	k, t := a.consumer, a.tray
	call := a.call(d.broker, heartbeatTimeout)
	call.Request.Body = &messages.Request_Heartbeat{Heartbeat: &messages.Heartbeat{
		Group: k.group, KnownVersion: d.view.GetVersion(),
		Report: &messages.MemberReport{Succeeded: t.succeeded, Failed: t.failed, Queues: d.queueReports(a.now)},
		Member: &messages.Member{
			Id: k.memberID, ClientId: k.client.settings.clientID, Subscriptions: t.subscriptions.announced(),
			Shared: true, Orderly: t.settings.order != unordered, MaxAttempts: uint32(t.settings.maxAttempts),
		},
	}}
	d.beatAt = a.now.Add(heartbeatInterval)
	a.run(&d.heartbeat, call, func(reply *messages.Reply) {
		if !d.joined || reply.Failure != nil {
			d.joined, d.failure = reply.Failure == nil, reply.Failure
		}
		if view := reply.GetView(); view != nil && !view.Unchanged {
			d.view = view
		}
		if refusesForGood(reply.Failure.GetCode()) {
			t.fatal = reply.Failure
		}
	})
}

// queueReports describes the oldest message that the consumer holds of each queue.
func (d *outlet) queueReports(now time.Time) (reports []*messages.QueueReport) {
	byQueue := map[queueName]*messages.QueueReport{}
	for m := range d.held() {
		if report := byQueue[m.name]; report != nil {
			report.Buffered++
		} else if len(reports) < maxReportedQueues {
			report = &messages.QueueReport{Topic: m.name.topic, Queue: m.name.queue, Buffered: 1, Offset: m.offset, Attempts: uint32(m.delivery.Attempt)}
			if m.state == poppedOut {
				report.HandlingMs = ceilMs(now.Sub(m.startedAt))
			}
			byQueue[m.name], reports = report, append(reports, report)
		}
	}
	return reports
}

func (a *popper) sendPop(d *outlet, count int) {
	pop := &messages.Pop{
		Group: a.consumer.group, Member: a.consumer.memberID, Topics: a.topics, MaxMessages: uint32(min(count, messages.MaxPullCount)),
		MaxBytes: messages.MaxPullSize, InvisibleMs: ceilMs(a.tray.settings.invisibility), WaitMs: probeWaitMs,
	}
	if d.drained || d.view.GetSettings().GetPaused() {
		pop.WaitMs = pollWaitMs
	}
	call := a.request(d)
	call.Request.Body = &messages.Request_Pop{Pop: pop}
	a.run(&d.pop, call, func(reply *messages.Reply) {
		d.failure, d.drained = reply.Failure, reply.GetPopped().GetDrained()
		if reply.Failure.GetCode() == messages.Code_CODE_UNKNOWN_MEMBER {
			d.joined = false
		}
		if len(reply.Records) > 0 {
			a.unpack(d, reply)
		}
	})
}

// unpack puts a pop's messages in the tray.
func (a *popper) unpack(d *outlet, reply *messages.Reply) {
	t, records := a.tray, a.consumer.client.cutRecords(reply.Records)
	h := &haul{from: d, messages: make([]popped, 0, len(records)), poppedAt: a.now}
	h.extended(a.now, t.settings.invisibility)
	d.hauls = append(d.hauls, h)
	size := 0
	for _, record := range records {
		size += len(record.Properties())
	}
	properties := make(messages.Properties, 0, size)
	for _, deliveries := range reply.GetPopped().GetDeliveries() {
		name := queueName{deliveries.Topic, deliveries.Queue}
		isRetry := name.topic == a.topics[len(a.topics)-1]
		for i := range min(len(deliveries.Offsets), len(deliveries.Tokens), len(deliveries.Attempts), len(records)) {
			h.messages = append(h.messages, popped{haul: h, name: name, offset: deliveries.Offsets[i], token: deliveries.Tokens[i]})
			m, start := &h.messages[len(h.messages)-1], len(properties)
			properties = append(properties, records[0].Properties()...)
			delivery := &m.delivery
			delivery.decode(records[0], properties[start:len(properties):len(properties)])
			delivery.Topic, delivery.Queue, delivery.Attempt, delivery.popped = name.topic, int(name.queue), int(deliveries.Attempts[i]), m
			if records = records[1:]; isRetry {
				delivery.Topic, delivery.Queue, delivery.Offset = delivery.properties.Origin()
			}
			t.receive(m)
		}
	}
	t.arrived.Broadcast()
}

func (t *tray) receive(m *popped) {
	m.haul.held++
	t.unfinished++
	switch d := m.haul.from; {
	case t.closing:
		t.giveBack(m)
	case t.subscriptions.want(m.delivery.Topic, m.delivery.properties):
		t.offer(m)
	default:
		t.release(m, poppedReporting)
		m.failure, m.unwanted, d.refused.waiting = &failure{}, true, append(d.refused.waiting, m)
	}
}

// sendCancel withdraws the parked pop, whose answer then says whether it took anything.
func (a *popper) sendCancel(d *outlet) {
	call := a.request(d)
	call.Request.Body = &messages.Request_Pop{Pop: &messages.Pop{Group: a.consumer.group, Member: a.consumer.memberID, Cancel: true}}
	a.run(&d.cancel, call, func(*messages.Reply) {
		d.cancel.notBefore = a.now.Add(superviseInterval) // In case it overtook the pop.
	})
}

func (a *popper) sendLeave(d *outlet) {
	call := a.request(d)
	call.Request.Body = &messages.Request_Leave{Leave: &messages.Leave{Group: a.consumer.group, Member: a.consumer.memberID}}
	a.run(&d.exit, call, func(reply *messages.Reply) { d.left = !reply.Failure.GetCode().Retryable() })
}
