package cli

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cmd/internal/localcluster"
)

// repeatWaiting is how often a node says again what it still waits for.
const repeatWaiting = 30 * time.Second

// explainWaiting logs what keeps a node from serving, until it serves or ctx ends.
func explainWaiting(ctx context.Context, node *cluster.Node, log *slog.Logger) {
	var told []string
	var toldAt time.Time
	for awaitOrEnd(ctx, time.After(time.Second)) {
		select {
		case <-node.Ready():
			return
		default:
		}
		if reasons := node.Waiting(); !slices.Equal(reasons, told) || time.Since(toldAt) > repeatWaiting {
			told, toldAt = reasons, time.Now()
			for _, reason := range reasons {
				log.Warn("waiting", "because", reason)
			}
		}
	}
}

func addLifelineFlag(command *cobra.Command) {
	command.Flags().Bool(localcluster.LifelineFlag, false, "stop when stdin closes, so as not to outlive the process that holds it open")
}

// withLifeline returns the command's context, which under the flag also ends with stdin.
func withLifeline(command *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(command.Context())
	if wanted, _ := command.Flags().GetBool(localcluster.LifelineFlag); wanted {
		go func() {
			_, _ = io.Copy(io.Discard, command.InOrStdin()) // A broken pipe is as closed.
			cancel()
		}()
	}
	return ctx, cancel
}
