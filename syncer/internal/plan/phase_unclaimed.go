package plan

import "github.com/tandem/tandem/syncer/internal/record"

// planUnclaimed is for a volume whose claim has gone.
func planUnclaimed(w *World) Decision {
	switch deleted := record.Terminating(w.Volume); {
	case w.released(), !w.reserved() && deleted:
		return release(w)
	case w.reserved():
		return firstOf(w, Releasing, syncDiskPolicy, syncVolume) // The binder has yet to say Released.
	}
	return keepSpare(w)
}
