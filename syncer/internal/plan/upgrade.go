package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// orUpgrade returns d if that is a step. Otherwise, if there is something to bring up to the present format, it
// returns that step, or asks for a turn in which to take it. So a migration never keeps a claim waiting.
func orUpgrade(w *World, d Decision, upgrade func(*World) Decision) Decision {
	if d.Step != NoStep {
		return d
	}
	switch step := firstOf(w, d.State, upgrade); {
	case step.Step == NoStep:
		return d.or(step)
	case w.Unhurried:
		return step
	}
	d.Outdated = true
	return d
}

// upgrade stores what earlier releases left out.
func upgrade(w *World) Decision {
	claimWaits := w.Volume == nil && w.HasLiveLowerClaim() && w.sameClaim() && w.Claim.Spec.VolumeName == ""
	if claimWaits && w.Lower.Record.NeverHeld() && w.Lower.Record.Class == nil {
		// Without the class, its disk would be left as an orphan should the claim be deleted now.
		class := volumehelper.GetPersistentVolumeClaimClass(w.Claim)
		return send(w, SendMetadata, func(_ *pvc, stored *record.LowerClaim) { stored.Class = &class })
	}
	if w.Record == nil || !w.mayProtect() {
		return Decision{}
	}
	keptByUs := w.DiskRecord != nil && w.diskOurs() && record.Retained(w.Disk)
	switch {
	case w.Lower != nil && w.Lower.Record.Old() && w.InUse():
		return recordHolder(w)
	case keptByUs && w.Lower == nil && w.becomesHolderWithoutClaim():
		return AddHolder(w)
	case keptByUs && w.DiskRecord.Old():
		return Retain(w)
	}
	return Decision{}
}

// upgradeProjection gives a lower volume of format version 1 the present keys, and our provisioned-by.
func upgradeProjection(w *World) Decision {
	if w.DiskRecord == nil || record.Terminating(w.Disk) {
		return Decision{}
	}
	if w.Disk.Annotations[volumehelper.AnnDynamicallyProvisioned] != "" && !w.DiskRecord.Old() {
		return Decision{}
	}
	return Edit(RetainDisk, w.Disk, func(v *pv) {
		w.DiskRecord.Mark(&v.ObjectMeta, w.Owner)
		metav1.SetMetaDataAnnotation(&v.ObjectMeta, volumehelper.AnnDynamicallyProvisioned, record.Provisioner)
	})
}
