package mailbox

import (
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
)

func TestMessageThatArrivesDuringASpawnFollowsStarted(t *testing.T) {
	system := NewSystem(Options{})
	defer system.Close()
	afterStarted := make(chan bool, 1)
	started := false
	props := system.Props("Named", func() actor.Actor {
		return actor.ReceiveFunc(func(ctx actor.Context) {
			switch ctx.Message().(type) {
			case *actor.Started:
				started = true
			case *messages.Tick:
				afterStarted <- started
			}
		})
	})
	// OnInit runs in the window: the name is registered, and the mailbox is not ready.
	pid := system.Root.Spawn(props.Configure(actor.WithOnInit(func(ctx actor.Context) { system.Send(ctx.Self(), &messages.Tick{}) })))
	if !<-afterStarted {
		t.Error("the message overtook Started")
	}
	system.Drain(pid)
}
