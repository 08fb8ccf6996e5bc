package plan

import "github.com/tandem/tandem/syncer/internal/record"

// planUnpublished makes the upper volume for a claim that waits for it.
func planUnpublished(w *World) Decision {
	if record.Terminating(w.Claim) {
		return Resting(Pending)
	}
	if w.StaticMatch {
		// Of two volumes that name a claim the binder takes either, and releases the other.
		return Resting(Pending).After(w.Waits.Poll)
	}
	return publishWhenReady(w)
}
