package finalizer

import "errors"

// Stats are a guard's counts, for the host's metrics.
type Stats struct {
	// Blocked and CleanupPending are the objects now in those states.
	Blocked, CleanupPending int
	// ReleaseFailing are the objects that are free and cleaned up, and whose last release failed, other than by a conflict.
	ReleaseFailing int
	// Protections and Releases count writes that added and removed the finalizer.
	Protections, Releases uint64
	// Conflicts counts writes refused for an outdated copy, and Errors all other failed reconciles.
	Conflicts, Errors uint64
}

// Stats returns the guard's counts.
func (g *Guard[T]) Stats() Stats {
	stats := Stats{
		Protections: g.protections.Load(),
		Releases:    g.releases.Load(),
		Conflicts:   g.conflicts.Load(),
		Errors:      g.failures.Load(),
	}
	for _, h := range g.ledger.list() {
		switch {
		case h.State == Blocked:
			stats.Blocked++
		case h.State == CleanupPending:
			stats.CleanupPending++
		case h.State == Protected && !errors.Is(h.Err, errOutdated):
			stats.ReleaseFailing++
		}
	}
	return stats
}
