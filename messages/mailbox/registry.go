package mailbox

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"
)

// registryBuckets of 32 locks each are plenty. protoactor makes 1,024, which hold 3 MiB while empty.
const registryBuckets = 16

// shrinkRegistry must run before anything is spawned, since it moves only the process that a new system has.
func shrinkRegistry(system *actor.ActorSystem) {
	table := system.ProcessRegistry.LocalPIDs
	table.LocalPIDs = slices.Clone(table.LocalPIDs[:registryBuckets])
	system.ProcessRegistry.Add(actor.NewEventStreamProcess(system), "eventstream")
}
