package client

import (
	"slices"
	"time"

	"github.com/troupemq/troupe/messages"
)

// maxRefusals limits the send-backs that are under way to one broker group.
const maxRefusals = 64

// extended leaves a margin for the answer's journey, and for clocks that run apart.
func (h *haul) extended(at time.Time, invisibility time.Duration) {
	h.renewAt, h.endsAt = at.Add(invisibility/3), at.Add(invisibility-invisibility/10)
}

// supervise gives back what no handler has come for, ends what has run too long, and extends the rest.
func (a *popper) supervise() {
	t := a.tray
	if !a.now.Before(a.superviseAt) {
		a.superviseAt = a.now.Add(min(superviseInterval, t.settings.invisibility/10))
		for len(t.ready) > 0 && a.now.Sub(t.ready[0].haul.poppedAt) > maxShelfTime {
			t.giveBack(t.shift())
			t.asked, t.pace = 0, 0 // Whoever wanted more has stalled.
		}
		for _, d := range t.outlets {
			a.superviseHauls(d)
		}
	}
	for _, d := range t.outlets {
		for len(d.hauls) > 0 && d.hauls[0].held == 0 {
			d.hauls[0], d.hauls = nil, d.hauls[1:]
		}
		if len(d.hauls) > 0 {
			a.wakeAt(a.superviseAt)
		}
	}
}

func (a *popper) superviseHauls(d *outlet) {
	t, renewing := a.tray, a.due(&d.renew)
	d.hauls = slices.DeleteFunc(d.hauls, func(h *haul) bool { return h.held == 0 })
	var hauls []*haul
	var held []*popped
	for _, h := range d.hauls {
		renew := renewing && !a.now.Before(h.renewAt) && len(held)+h.held <= messages.MaxReceipts
		if renew {
			hauls = append(hauls, h)
		} else if a.now.Before(h.endsAt) && a.now.Sub(h.poppedAt) < t.settings.handlerTimeout {
			continue
		}
		for i := range h.messages {
			m := &h.messages[i]
			if m.state == poppedOut && a.now.Sub(m.startedAt) > t.settings.handlerTimeout {
				t.timeOut(m)
			}
			if !a.now.Before(h.endsAt) {
				t.lose(m)
			} else if renew && m.held() {
				held = append(held, m)
			}
		}
	}
	if len(held) > 0 {
		a.sendRenewal(d, hauls, held)
	}
}

func (a *popper) sendRenewal(d *outlet, hauls []*haul, held []*popped) {
	invisibility, sentAt := a.tray.settings.invisibility, a.now
	call := a.request(d)
	call.Request.Body = &messages.Request_Extend{Extend: &messages.Extend{Group: a.consumer.group, Deliveries: receiptsOf(held), InvisibleMs: ceilMs(invisibility)}}
	a.run(&d.renew, call, func(reply *messages.Reply) {
		if reply.Failure != nil {
			return
		}
		for _, h := range hauls {
			h.extended(sentAt, invisibility)
		}
		for _, m := range staleAmong(held, reply) {
			a.tray.lose(m)
		}
		a.superviseAt = a.now // More may be waiting for their turn.
	})
}

// report sends the outcomes that wait, and says whether the broker has them all.
func (a *popper) report(d *outlet) (done bool) {
	group := a.consumer.group
	if a.nextBatch(&d.finished) {
		call := a.request(d)
		call.Request.Body = &messages.Request_Acknowledge{Acknowledge: &messages.Acknowledge{Group: group, Deliveries: receiptsOf(d.finished.sent)}}
		a.run(&d.finished.errand, call, d.finished.answered)
	}
	if a.nextBatch(&d.unseen) {
		call := a.request(d)
		call.Request.Body = &messages.Request_Extend{Extend: &messages.Extend{Group: group, Deliveries: receiptsOf(d.unseen.sent), Unseen: true}}
		a.run(&d.unseen.errand, call, d.unseen.answered)
	}
	for o := &d.refused; len(o.waiting) > 0 && len(o.sent) < maxRefusals && a.due(&o.errand); o.waiting = o.waiting[1:] {
		a.sendRefusal(d, o.waiting[0])
	}
	return !slices.ContainsFunc([]*outcomes{&d.finished, &d.unseen, &d.refused}, func(o *outcomes) bool { return len(o.waiting)+len(o.sent) > 0 })
}

func (a *popper) nextBatch(o *outcomes) bool {
	if len(o.waiting) == 0 || !a.due(&o.errand) {
		return false
	}
	count := min(len(o.waiting), messages.MaxReceipts)
	o.sent, o.waiting = o.waiting[:count:count], slices.Clone(o.waiting[count:])
	return true
}

func (o *outcomes) answered(reply *messages.Reply) {
	sent := o.sent
	if o.sent = nil; reply.Failure.GetCode().Retryable() {
		o.waiting = append(sent, o.waiting...)
		return
	}
	for _, m := range staleAmong(sent, reply) {
		m.state = poppedLost
	}
	for _, m := range sent {
		if m.state == poppedReporting {
			m.state = poppedDone
		}
	}
}

// sendRefusal gives up if the broker refuses it in turn: the message then comes again once its time is up.
func (a *popper) sendRefusal(d *outlet, m *popped) {
	back := &messages.SendBack{
		Group: a.consumer.group, Member: a.consumer.memberID, Topic: m.name.topic, Queue: m.name.queue, Offset: m.offset,
		Shared: true, Fence: m.token, Reason: m.failure.reason, DelayMs: m.failure.delay.Milliseconds(),
	}
	switch settings := a.tray.settings; {
	case m.unwanted:
		back.Verdict = messages.Verdict_VERDICT_UNWANTED
	case m.failure.permanent:
		back.Verdict = messages.Verdict_VERDICT_DEAD
	case back.DelayMs == 0 && settings.order != unordered:
		back.DelayMs = ceilMs(settings.suspendTime)
	}
	o, own, call := &d.refused, &errand{failures: d.refused.failures}, a.request(d)
	o.sent, call.Request.Body = append(o.sent, m), &messages.Request_SendBack{SendBack: back}
	a.run(own, call, func(reply *messages.Reply) {
		o.sent = slices.DeleteFunc(o.sent, func(other *popped) bool { return other == m })
		if o.failures = own.failures; reply.Failure.GetCode().Retryable() {
			o.waiting, o.notBefore = append(o.waiting, m), own.notBefore
		} else {
			m.state = poppedLost
		}
	})
}

func receiptsOf(list []*popped) (receipts []*messages.Deliveries) {
	byQueue := map[queueName]*messages.Deliveries{}
	var queue *messages.Deliveries
	for i, m := range list {
		if i == 0 || m.name != list[i-1].name {
			if queue = byQueue[m.name]; queue == nil {
				queue = &messages.Deliveries{Topic: m.name.topic, Queue: m.name.queue}
				byQueue[m.name], receipts = queue, append(receipts, queue)
			}
		}
		queue.Offsets, queue.Tokens = append(queue.Offsets, m.offset), append(queue.Tokens, m.token)
	}
	return receipts
}

// staleAmong returns the messages for which a request changed nothing.
func staleAmong(sent []*popped, reply *messages.Reply) (stale []*popped) {
	if reply.Failure != nil {
		return sent
	}
	type receipt struct {
		name          queueName
		offset, token uint64
	}
	ended := map[receipt]bool{}
	for _, receipts := range reply.GetAmended().GetStale() {
		for i := range min(len(receipts.Offsets), len(receipts.Tokens)) {
			ended[receipt{queueName{receipts.Topic, receipts.Queue}, receipts.Offsets[i], receipts.Tokens[i]}] = true
		}
	}
	for i := 0; i < len(sent) && len(ended) > 0; i++ {
		if m := sent[i]; ended[receipt{m.name, m.offset, m.token}] {
			stale = append(stale, m)
		}
	}
	return stale
}
