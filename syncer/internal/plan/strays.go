package plan

import (
	"slices"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planStrays withdraws a stray that has no disk, and lets one go that has been deleted. Any other
// may be the recorded claim restored from a backup, and stays as an orphan.
func planStrays(w *World) Decision {
	for _, s := range w.Strays {
		alone := *w
		alone.Volume, alone.Record, alone.DiskComing = nil, nil, s.DiskComing
		alone.Lower, alone.LowerClass, alone.Disk, alone.DiskRecord = s.LowerClaim, s.Class, s.Disk, s.DiskRecord
		var d Decision
		switch {
		case s.Spec.VolumeName == "" && w.Disk != nil && s.ID().Is(w.Disk.Spec.ClaimRef), s.AwaitsRecordedDisk(w.Record):
			// It has a disk after all, which the binder is about to show.
		case record.Terminating(s):
			d = letGoUnheld(&alone, true)
		case w.Record != nil && alone.hasNoDisk() && !s.Record.Old():
			d = withdrawAfterALook(&alone)
		}
		if d.Step != NoStep || d.Recheck > 0 {
			return d
		}
	}
	return Decision{}
}

// letDuplicatesGo takes our finalizer off a deleted claim that is not ours, which nothing else would.
func letDuplicatesGo(w *World) Decision {
	for _, claim := range w.Duplicates {
		if record.Terminating(claim) && slices.Contains(claim.Finalizers, record.ClaimFinalizer) {
			return unprotectClaim(LetDuplicateGo, claim)
		}
	}
	return Decision{}
}
