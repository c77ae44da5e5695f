package actors

import (
	"slices"

	"github.com/troupemq/troupe/messages"
)

var misses = []messages.Code{messages.Code_CODE_NOT_FOUND, messages.Code_CODE_TOPIC_NOT_FOUND, messages.Code_CODE_QUEUE_NOT_FOUND}

// mustBeCurrent reports whether clients act on a query's answer, so that it has to cover everything that
// was acknowledged before it. A leader that has just won has yet to apply all that, and one that is cut off
// cannot know of it. Surveys only show the state, and are wanted most when the log is stuck.
func mustBeCurrent(request *messages.Request) bool {
	switch body := request.Body.(type) {
	case *messages.Request_FindOffset, *messages.Request_ListTopics, *messages.Request_ListTransactions:
		return true
	case *messages.Request_ReadBackup:
		return body.ReadBackup.GetOffset() == 0 && !body.ReadBackup.GetEnd()
	case *messages.Request_Admin:
		return body.Admin.GetOffsets() != nil || body.Admin.GetFind() != nil || body.Admin.GetSkip() != nil || body.Admin.GetSettle() != nil
	}
	return false
}

// confirm has the Replica return a query to the Applier once a majority has confirmed the leadership, and
// behind every entry proposed before it. If the leadership ends first, the query goes to the next leader.
func (i *Incarnation) confirm(request *messages.Request) {
	i.system.Send(i.replica, &messages.Admitted{Request: request, Query: true})
}

// lookUp offloads a job that finds the message which a request names. What it finds is decided on through
// the log anyway, so only a miss needs confirming.
func (i *Incarnation) lookUp(request *messages.Request, job func() error) {
	i.offload(request, func() error {
		err := job()
		if code := messages.CodeOf(err); slices.Contains(misses, code) && !request.Confirmed {
			i.confirm(request)
			return nil
		}
		return err
	})
}
