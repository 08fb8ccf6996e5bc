package syncer

import (
	"k8s.io/apimachinery/pkg/util/resourceversion"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// neverPublished reports whether nothing suggests that the lower claim ever had an upper volume, or a pod.
func (w *world) neverPublished() bool {
	record := w.lower.record
	return !w.sawPublished && record.Origin == "" && provisionedName(record.UpperClaim) == w.name &&
		selectedNode(w.lower.pvc) == "" && !otherCluster(record.UpperCluster, w.upperCluster)
}

// claimWentBack reports whether the claim is older now than when it was served, as after a restore of etcd. It may
// have had a volume in the time that the cluster forgot.
func (w *world) claimWentBack() bool {
	order, err := resourceversion.CompareResourceVersion(w.claim.ResourceVersion, w.lower.record.UpperVersion)
	return w.live&theUpperClaim != 0 && err == nil && order < 0
}

// lostTheName reports whether the upper volume, which is not ours, was made for our claim by somebody else. It might
// instead be our own volume, retired or edited.
func (w *world) lostTheName() bool {
	if owner := ownerOf(w.volume); owner != "" {
		record, _ := readRecord[volumeRecord](w.volume)
		return owner != w.Owner && record != nil && record.LowerClaim != idOf(w.lower.pvc)
	}
	provisioner := w.volume.Annotations[volumehelper.AnnDynamicallyProvisioned]
	return provisioner != "" && provisioner != Provisioner && w.lower.record.UpperClaim.is(w.volume.Spec.ClaimRef)
}

// withdraw deletes a lower claim that nobody has used. A disk that was not made for it may hold data, and is kept.
func (w *world) withdraw() decision {
	existed := w.diskBound() && (w.disk.Annotations[volumehelper.AnnDynamicallyProvisioned] == "" ||
		w.disk.Annotations[volumehelper.AnnBoundByController] != "")
	return w.dropLowerClaim(existed)
}

// orphaned reports a lower claim that nothing upstairs accounts for, and deletes it if the host asked for that.
func (w *world) orphaned() decision {
	d := resting(stateOrphan).warn(reasonOrphaned,
		"lower claim %s was made for claim %s, and no upper volume of %q accounts for it: restore the upper objects, or delete the lower claim",
		idOf(w.lower.pvc).name(), w.lower.record.UpperClaim.name(), w.Owner)
	claimed := w.claim != nil && (w.claim.Spec.VolumeName == w.name || idOf(w.claim) == w.lower.record.UpperClaim)
	if w.DeleteOrphansAfter == 0 || w.orphanSince.IsZero() || w.volume != nil || claimed || w.orphanBrake ||
		otherCluster(w.lower.record.UpperCluster, w.upperCluster) {
		return d
	}
	if left := w.orphanSince.Add(w.DeleteOrphansAfter).Sub(w.now); left > 0 {
		return d.after(left)
	}
	drop := w.once(theUpperClaim|theUpperVolume, w.dropLowerClaim(w.lower.record.Retain)).in(stateOrphan)
	if drop.do == deleteLowerClaim {
		return drop.tell(reasonOrphanDeleted, "deleted lower claim %s, which was an orphan for %s", idOf(w.lower.pvc).name(), w.DeleteOrphansAfter)
	}
	return drop
}

// withdrawStray deletes a lower claim that cannot have been given to a pod, since pods get only the recorded one.
// Any other stray may be that claim restored from a backup, and stays as an orphan.
func (w *world) withdrawStray() decision {
	for _, s := range w.strays {
		justMade := w.made != "" && w.made == s.UID
		twin := w.lower != nil && w.record.LowerClaim == idOf(w.lower.pvc) && s.record.UpperClaim == w.lower.record.UpperClaim &&
			s.record.Origin != originAdopted && selectedNode(s.pvc) == ""
		if !justMade && !twin {
			continue
		}
		alone := *w
		alone.volume, alone.record = nil, nil
		alone.lower, alone.lowerClass, alone.disk, alone.diskRecord = s.lowerClaim, s.class, s.disk, s.diskRecord
		if d := alone.withdraw(); d.do != rest || d.recheck > 0 {
			return w.once(theUpperVolume|theLowerClaim, d)
		}
	}
	return decision{}
}
