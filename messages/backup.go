package messages

import "fmt"

// A backup is a tar file: a BackupManifest, and then a snapshot stream of each broker group's store,
// from the last group to the first.
const (
	// BackupManifestName names the first member.
	BackupManifestName = "troupe-backup"
	// BackupFormat is the version of this arrangement.
	BackupFormat = 1
)

// BackupStoreName names the member that holds a broker group.
func BackupStoreName(broker uint32) string { return fmt.Sprintf("broker-%d", broker) }
