package mailbox

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// Backoff spaces repeated restarts. The first failure restarts at once, the second after Initial, and
// each further one waits twice as long, up to Max. Failures older than Memory are forgotten.
type Backoff struct {
	Initial, Max, Memory time.Duration
}

// DefaultBackoff keeps Max short, because an actor that waits also makes its healthy callers wait.
var DefaultBackoff = Backoff{Initial: time.Millisecond, Max: 25 * time.Millisecond, Memory: 10 * time.Second}

// Delay returns the wait after this many recent failures.
func (b Backoff) Delay(failures int) time.Duration {
	if failures <= 1 {
		return 0
	}
	return min(b.Initial<<min(failures-2, 20), b.Max)
}

// restartStrategy restarts only the actor that failed, and never gives up on it: protoactor's default
// stops an actor at its eleventh failure, which one bad request sent repeatedly would cause.
type restartStrategy struct {
	backoff Backoff
	runtime Runtime
}

func (r *restartStrategy) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID,
	restarts *actor.RestartStatistics, _, _ any,
) {
	if restarts.NumberOfFailures(r.backoff.Memory) == 0 {
		restarts.Reset()
	}
	if restarts.NumberOfFailures(r.backoff.Memory) < 32 { // The delay is at its cap long before.
		restarts.Fail()
	}
	delay := r.backoff.Delay(restarts.NumberOfFailures(r.backoff.Memory))
	r.runtime.AfterFunc(delay, func() { supervisor.RestartChildren(child) })
}
