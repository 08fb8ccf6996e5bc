package syncer

import (
	"time"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// Stats are a syncer's counts, for the host's metrics.
type Stats struct {
	// Pending is the number of claims that wait for their disk, or for the upper binder.
	Pending int
	// Bound is the number of claims that have their disk.
	Bound int
	// BoundWithoutDisk is the number of claims that are Bound, and whose disk waits for a lower pod.
	BoundWithoutDisk int
	// Projected is the number of shared upper volumes that are projected down.
	Projected int
	// Releasing is the number of volumes whose claim has gone, and whose lower claim or upper volume has yet to.
	Releasing int
	// Retained is the number of upper volumes that keep a disk and have no claim.
	Retained int
	// Lost is the number of upper volumes whose disk cannot be found.
	Lost int
	// Orphans is the length of the list that Syncer.Orphans returns.
	Orphans int
	// OrphanDeletionStopped is set while Options.MaxOrphanShare keeps orphans from being deleted.
	OrphanDeletionStopped bool
	// Snapshots is zero without Options.SnapshotClasses.
	Snapshots SnapshotStats

	// Reconciles counts the times that a volume was looked at.
	Reconciles uint64
	// Reads and Writes count the requests to both clusters, without those of informers, Events and the Leases.
	Reads, Writes uint64
	// Errors counts those of them that failed.
	Errors uint64
	// Binds counts the claims that became Bound, and BindTime adds up how long each took from being taken on.
	Binds    uint64
	BindTime time.Duration
}

// SnapshotStats count the upper VolumeSnapshotContents that a syncer handles.
type SnapshotStats struct {
	// Pending are being taken, or wait for their claim's disk. Failed show an error instead, and are tried again.
	Pending, Failed int
	Ready           int
	// Lost have a handle whose data cannot be found.
	Lost int
	// Releasing are deleted, and wait for a restore to finish or for the lower cluster.
	Releasing int
	// Retained and Orphans add up to the length of the list that Syncer.SnapshotOrphans returns.
	Retained, Orphans int
}

func (s *Syncer) snapshotStats() SnapshotStats {
	if s.snapshots == nil {
		return SnapshotStats{}
	}
	n := s.snapshots.Counts()
	stats := SnapshotStats{Pending: n[plan.Pending], Failed: n[plan.Failed], Ready: n[plan.Bound], Lost: n[plan.Lost],
		Releasing: n[plan.Releasing]}
	for _, o := range s.snapshots.Orphans() {
		if o.Retained {
			stats.Retained++
		} else {
			stats.Orphans++
		}
	}
	return stats
}

// Stats returns the current counts.
func (s *Syncer) Stats() Stats {
	n := s.volumes.Counts()
	return Stats{
		Pending:               n.ByState[plan.Pending],
		Bound:                 n.ByState[plan.Bound],
		BoundWithoutDisk:      n.ByState[plan.BoundWithoutDisk],
		Projected:             n.ByState[plan.Projected],
		Releasing:             n.ByState[plan.Releasing],
		Retained:              n.ByState[plan.Retained],
		Lost:                  n.ByState[plan.Lost],
		Orphans:               n.Orphans,
		OrphanDeletionStopped: n.OrphanDeletionStopped,
		Snapshots:             s.snapshotStats(),
		Reconciles:            n.Reconciles,
		Reads:                 s.requests.Reads.Load(),
		Writes:                s.requests.Writes.Load(),
		Errors:                s.requests.Errors.Load(),
		Binds:                 n.Binds,
		BindTime:              n.BindTime,
	}
}
