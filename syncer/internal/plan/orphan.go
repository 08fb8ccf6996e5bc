package plan

import "github.com/tandem/tandem/syncer/internal/record"

// orphan reports a lower claim that nothing upstairs accounts for, and deletes it if the host asked for that.
func orphan(w *World) Decision {
	lower, upper := w.Lower.ID().ObjectName(), w.Lower.Record.UpperClaim.ObjectName()
	if w.Shared() {
		return Resting(Orphaned).Warn(ReasonOrphaned,
			"lower claim %s is held for claim %s of another upper cluster, %s: check that %q has the right upper cluster. "+
				"To use the disk here too, create that claim with volumeName %s",
			lower, upper, w.otherHolders(), w.Owner, w.Name)
	}
	d := Resting(Orphaned).Warn(ReasonOrphaned,
		"lower claim %s was made for claim %s, and no upper volume of %q accounts for it: restore the upper objects, "+
			"create that claim with volumeName %s, or offer it to another with the annotation %s. Deleting the lower claim gives up its data",
		lower, upper, w.Owner, w.Name, record.AnnOffer)
	if w.Lower.Record.NeverHeld() {
		d = Resting(Orphaned).Warn(ReasonOrphaned,
			"lower claim %s was made for claim %s, and records no upper volume of %q, so that claim's data may be in another lower "+
				"cluster: to use this disk all the same, offer it with the annotation %s. Deleting the lower claim gives up its data",
			lower, upper, w.Owner, record.AnnOffer)
	}
	if w.OrphanSince.IsZero() || !w.OnlyGraceKeepsOrphan() {
		return d
	}
	if left := w.OrphanSince.Add(w.DeleteOrphansAfter).Sub(w.Now); left > 0 {
		return d.After(left)
	}
	drop := dropLowerClaim(w, w.Lower.Record.Retain).In(Orphaned)
	if drop.Step.Rule().Verb == remove {
		return drop.Tell(ReasonOrphanDeleted, "deleted lower claim %s, which was an orphan for %s", lower, w.DeleteOrphansAfter)
	}
	return drop
}

// OnlyGraceKeepsOrphan reports whether an orphaned lower claim is to be deleted after its grace period. That period runs only
// while nothing else keeps it, or bringing one orphan back would lift the brake, and have the next ones deleted at once.
func (w *World) OnlyGraceKeepsOrphan() bool {
	if w.DeleteOrphansAfter == 0 || !w.HasLiveLowerClaim() {
		return false
	}
	wantedBelow := w.Lower.Restored() || w.Lower.Annotations[record.AnnOffer] != ""
	return !w.Shared() && !w.wantedAbove() && !wantedBelow && !w.OrphanBrake
}

// wantedAbove reports whether anything upstairs may still lead to the lower claim: a volume of its name, a claim that
// names that volume, or the claim that it was made for.
func (w *World) wantedAbove() bool {
	return w.Volume != nil || w.sameClaim() || w.Claim != nil && w.Claim.Spec.VolumeName == w.Name
}
