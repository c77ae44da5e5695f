package actors

import (
	"slices"
	"time"

	"github.com/troupemq/troupe/messages"
)

// maxPollBytes is when the answer to a poll takes no further record.
const maxPollBytes = 1 << 20

type parkedRequest struct {
	request  *messages.Request
	deadline time.Time
}

// polls is parked requests, in order of arrival.
type polls []parkedRequest

func (p *polls) add(request *messages.Request, wait time.Duration) {
	*p = append(*p, parkedRequest{request, time.Now().Add(wait)})
}

func (p *polls) takeFirst() parkedRequest {
	first := (*p)[0]
	(*p)[0], *p = parkedRequest{}, (*p)[1:]
	return first
}

// cancel ends the polls that a cancellation is for.
func (p *polls) cancel(cancellation *messages.Request, end func(*messages.Request)) {
	p.withdraw(func(poll *messages.Request) bool { return cancels(cancellation, poll) }, end)
}

func (p *polls) withdraw(chosen func(*messages.Request) bool, end func(*messages.Request)) {
	*p = slices.DeleteFunc(*p, func(poll parkedRequest) bool {
		ends := chosen(poll.request)
		if ends {
			end(poll.request)
		}
		return ends
	})
}

func cancels(cancellation, poll *messages.Request) bool {
	from, parker := cancellation.GetOrigin(), poll.GetOrigin()
	return from.GetReplyTo() != nil && from.ReplyTo.Equal(parker.GetReplyTo()) && from.Login.GetUser() == parker.GetLogin().GetUser() &&
		poll.Cancellation().EqualVT(cancellation.Cancellation())
}

// expire ends the polls whose wait is over, and sets the alarm for the others.
func (p *polls) expire(alarm *alarm, end func(*messages.Request)) {
	now := time.Now()
	*p = slices.DeleteFunc(*p, func(poll parkedRequest) bool {
		if now.Before(poll.deadline) {
			alarm.ringBy(poll.deadline)
			return false
		}
		end(poll.request)
		return true
	})
}

func (p *polls) requests() (requests []*messages.Request) {
	for _, poll := range *p {
		requests = append(requests, poll.request)
	}
	return requests
}
