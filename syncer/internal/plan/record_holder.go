package plan

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// asHolderFirst makes a volume in use a holder before anything else is decided.
func asHolderFirst(w *World, decide func(*World) Decision) Decision {
	// While both records are of version 1 and nothing is about to happen, the write waits for its turn in the migration.
	old := w.Lower.Record.Old() && w.Record.Old()
	if old && !w.Shared() && !record.Terminating(w.Claim) && !record.Terminating(w.Volume) {
		return decide(w)
	}
	first := firstOf(w, Pending, recordHolder)
	if first.Step != NoStep {
		return first
	}
	d := decide(w)
	if d.Step == NoStep {
		d = d.or(first)
	}
	return d
}

// recordHolder writes a volume in use, and our finalizer, on the lower claim. A restored volume has a new UID. In the
// same cluster it replaces its predecessor, which is certainly gone. In another it is a second holder.
func recordHolder(w *World) Decision {
	unprotected := !w.DisableLowerFinalizer && !w.Lower.protected() && !record.Terminating(w.Lower)
	bound := w.Lower.Spec.VolumeName != ""
	upToDate := w.IsHolder() && !unprotected && !w.Lower.Restored()
	servesAnotherName := w.Shared() && !w.madeForThisName()
	// Such a claim stays a restored one until it is offered.
	restoredWithOtherDisk := w.Lower.Restored() && bound && (w.Disk == nil || w.diskReplaced())
	// The binder writes the claim last, and may yet give it another volume. A phase of Released is an earlier claim's, and
	// must not become this one's proof.
	upperBinderAtWork := record.VolumeNameOf(w.Claim) != w.Name || w.Volume.Status.Phase == corev1.VolumeReleased
	// Our patch would conflict with its write, whose event will bring us back.
	lowerBinderAtWork := w.firstVolume() && bound && w.Lower.Status.Phase == corev1.ClaimPending && !w.ForPod
	if upToDate || servesAnotherName || restoredWithOtherDisk || !w.IsHolder() && (upperBinderAtWork || lowerBinderAtWork) {
		return Decision{}
	}
	step := RecordHolder
	if w.IsHolder() {
		step = ProtectLowerClaim
	} else if w.firstVolume() {
		step = RecordFirstHolder
	}
	return send(w, step, func(c *pvc, stored *record.LowerClaim) {
		stored.Holders, stored.UID = stored.Holders.With(w.asHolder()), c.UID
		if unprotected {
			record.SetFinalizer(&c.ObjectMeta, record.ClaimFinalizer, true)
		}
	})
}

// setHolders stores the holders where Holders reads them.
func setHolders(w *World, onClaim, onDisk Step, holders record.Holders) Decision {
	if w.Lower != nil {
		return send(w, onClaim, func(_ *pvc, stored *record.LowerClaim) { stored.Holders = holders })
	}
	return Edit(onDisk, w.Disk, func(v *pv) {
		stored := *w.DiskRecord
		stored.Holders = holders
		stored.Mark(&v.ObjectMeta, w.Owner)
	})
}

// AddHolder records the volume as it stands.
func AddHolder(w *World) Decision {
	return setHolders(w, RecordHolder, RecordDiskHolder, w.Holders().With(w.asHolder()))
}

// leave takes this cluster off the holders. There must be another.
func leave(w *World) Decision {
	return setHolders(w, RemoveHolder, RemoveDiskHolder, w.Holders().Without(w.UpperCluster)).In(Releasing)
}
