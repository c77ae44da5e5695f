package admin

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/troupemq/troupe/client/internal/link"
	"github.com/troupemq/troupe/messages"
)

// BackupProgress says how much of one broker group has been copied.
type BackupProgress struct {
	Broker      string
	Done, Total int64
}

// Backup writes a copy of the whole cluster while it keeps serving: its messages, pending delays, topics,
// groups and their progress. The copy holds everything that was acknowledged before the call. After an
// error, what was written is of no use. progress may be nil.
func (c *Client) Backup(ctx context.Context, out io.Writer, progress func(BackupProgress)) error {
	route, err := c.caller.Link.FetchRoute(ctx, "", c.caller.Timeout)
	if err != nil {
		return err
	}
	manifest := &messages.BackupManifest{Format: messages.BackupFormat, StartedMs: time.Now().UnixMilli()}
	for _, broker := range route.GetBrokers() {
		manifest.Brokers = append(manifest.Brokers, broker.Name)
	}
	encoded, err := manifest.MarshalVT()
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	if err := archive.WriteHeader(archiveHeader(messages.BackupManifestName, int64(len(encoded)))); err != nil {
		return err
	}
	if _, err := archive.Write(encoded); err != nil {
		return err
	}
	// The first group comes last, so that its catalog is no older than the others' copies of it.
	for broker, name := range slices.Backward(manifest.Brokers) {
		err := c.backUpGroup(ctx, uint32(broker), archive, func(done, total int64) {
			if progress != nil {
				progress(BackupProgress{name, done, total})
			}
		})
		if err != nil {
			return fmt.Errorf("back up %s: %w", name, err)
		}
	}
	return archive.Close()
}

func archiveHeader(name string, size int64) *tar.Header {
	return &tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()}
}

func (c *Client) backUpGroup(ctx context.Context, broker uint32, archive *tar.Writer, progress func(done, total int64)) error {
	id := rand.Uint64()
	request := func(read *messages.ReadBackup) *messages.Request {
		read.Id = id
		return &messages.Request{Broker: broker, Body: &messages.Request_ReadBackup{ReadBackup: read}}
	}
	defer func() { // Failing that, the broker lets go after a while.
		_, _ = c.caller.Link.Ask(context.WithoutCancel(ctx), link.Leader, request(&messages.ReadBackup{End: true}), time.Second)
	}()
	for done, total := int64(0), int64(1); done < total; {
		asked, err := c.caller.Ask(ctx, link.Leader, request(&messages.ReadBackup{Offset: uint64(done)}))
		if err != nil {
			return err
		}
		if len(asked.Records) == 0 {
			return errors.New("the broker sent an empty piece")
		}
		if done == 0 {
			total = int64(asked.GetBackupPiece().GetSize())
			if err := archive.WriteHeader(archiveHeader(messages.BackupStoreName(broker), total)); err != nil {
				return err
			}
		}
		if _, err := archive.Write(asked.Records); err != nil {
			return err
		}
		done += int64(len(asked.Records))
		progress(done, total)
	}
	return nil
}
