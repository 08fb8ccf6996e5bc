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

	// Reconciles counts the times that a volume was looked at.
	Reconciles uint64
	// Reads and Writes count the requests to both clusters, without those of informers and the Event recorder.
	Reads, Writes uint64
	// Errors counts those of them that failed.
	Errors uint64
	// Binds counts the claims that became Bound, and BindTime adds up how long each took from being taken on.
	Binds    uint64
	BindTime time.Duration
}

// Stats returns the current counts.
func (s *Syncer) Stats() Stats {
	n := s.volumes.Counts()
	return Stats{
		Pending:               n.ByState[plan.Pending],
		Bound:                 n.ByState[plan.Bound],
		Projected:             n.ByState[plan.Projected],
		Releasing:             n.ByState[plan.Releasing],
		Retained:              n.ByState[plan.Retained],
		Lost:                  n.ByState[plan.Lost],
		Orphans:               n.Orphans,
		OrphanDeletionStopped: n.OrphanDeletionStopped,
		Reconciles:            n.Reconciles,
		Reads:                 s.requests.Reads.Load(),
		Writes:                s.requests.Writes.Load(),
		Errors:                s.requests.Errors.Load(),
		Binds:                 n.Binds,
		BindTime:              n.BindTime,
	}
}
