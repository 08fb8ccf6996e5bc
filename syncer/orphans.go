package syncer

import (
	"time"

	"k8s.io/client-go/tools/cache"
)

// Orphan is something of ours that nothing in the upper cluster accounts for.
type Orphan struct {
	// UpperVolume is the upper volume that it was made for.
	UpperVolume string
	// LowerClaim is zero if only a retained lower volume is left. Such an orphan is never deleted.
	LowerClaim cache.ObjectName
	// LowerVolume is empty if there is no disk.
	LowerVolume string
	// Since is when this syncer found the lower claim orphaned, or when the lower volume was released.
	Since time.Time
}

// Orphans lists the present orphans, from the caches, in the order of their upper volumes.
func (s *Syncer) Orphans() (all []Orphan) {
	for _, o := range s.volumes.Orphans() {
		all = append(all, Orphan(o))
	}
	return all
}

// SnapshotOrphan is a snapshot of ours that no upper content accounts for. The syncer never deletes one.
type SnapshotOrphan struct {
	// Handle brings it back, as the snapshotHandle of a new upper content. It is empty if the syncer had not marked it yet.
	Handle string
	// LowerContent and LowerSnapshot name it below. Either may be zero.
	LowerContent  string
	LowerSnapshot cache.ObjectName
	// Retained is set if it was kept on purpose, and is not the trace of an upper content that has vanished.
	Retained bool
}

// SnapshotOrphans lists the present ones, from the caches, in the order of their lower contents.
func (s *Syncer) SnapshotOrphans() (all []SnapshotOrphan) {
	if s.snapshots != nil {
		for _, o := range s.snapshots.Orphans() {
			all = append(all, SnapshotOrphan(o))
		}
	}
	return all
}
