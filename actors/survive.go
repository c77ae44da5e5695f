package actors

import "github.com/troupemq/troupe/messages"

// Survive keeps a request that always crashes the sequencer from restarting the replica each time it is
// repeated. Only the sequencer's copy of the state and the entry that it was building are in doubt.
func (r *replica) Survive(message any) bool {
	_, request := message.(*messages.Request)
	_, admitted := message.(*messages.Admitted)
	l := r.leadership
	switch {
	case l == nil:
		return request || admitted
	case l.proposing || !request && !admitted && l.deciding == nil:
		return false
	case l.sequencer == nil:
		return true
	}
	if !request && !admitted { // It had been held, so the shell does not know of it.
		r.system.Refuse(l.deciding, messages.Fail(messages.Code_CODE_INTERRUPTED, "the Replica actor crashed on this request"))
	}
	l.open.fail(r, messages.Fail(messages.Code_CODE_UNAVAILABLE, "the Replica actor crashed on another request"))
	l.open, l.sequencer, l.deciding, l.recopying = flight{}, nil, nil, true
	r.system.Send(r.replica, &messages.Turn{})
	return true
}

// Survive carries on after a query, which changes nothing.
func (a *applier) Survive(message any) bool {
	_, query := message.(*messages.Request)
	return query
}
