package syncer

import (
	"sync/atomic"
	"time"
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

type counters struct {
	reconciles, reads, writes, errors, binds atomic.Uint64
	bindTime                                 atomic.Int64
}

// Stats returns the current counts.
func (s *Syncer) Stats() Stats {
	s.tracker.mu.Lock()
	n := s.tracker.byState
	s.tracker.mu.Unlock()
	return Stats{
		Pending:               n[statePending],
		Bound:                 n[stateBound],
		Projected:             n[stateProjected],
		Releasing:             n[stateReleasing],
		Retained:              n[stateRetained],
		Lost:                  n[stateLost],
		Orphans:               len(s.tracker.orphanedClaims()) + len(s.orphanedDisks()),
		OrphanDeletionStopped: s.deletionStopped(),
		Reconciles:            s.counters.reconciles.Load(),
		Reads:                 s.counters.reads.Load(),
		Writes:                s.counters.writes.Load(),
		Errors:                s.counters.errors.Load(),
		Binds:                 s.counters.binds.Load(),
		BindTime:              time.Duration(s.counters.bindTime.Load()),
	}
}
