package plan

import (
	"k8s.io/apimachinery/pkg/util/resourceversion"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// neverPublished reports whether nothing suggests that the lower claim ever had an upper volume, or a pod.
func (w *World) neverPublished() bool {
	stored := w.Lower.Record
	return !w.SawPublished && stored.Origin == "" && record.ProvisionedName(stored.UpperClaim) == w.Name &&
		SelectedNode(w.Lower.PersistentVolumeClaim) == "" && !record.OtherCluster(stored.UpperCluster, w.UpperCluster)
}

// claimWentBack reports whether the claim is older now than when it was served, as after a restore of etcd. It may
// have had a volume in the time that the cluster forgot.
func (w *World) claimWentBack() bool {
	order, err := resourceversion.CompareResourceVersion(w.Claim.ResourceVersion, w.Lower.Record.UpperVersion)
	return w.Live&TheUpperClaim != 0 && err == nil && order < 0
}

// lostTheName reports whether the upper volume, which is not ours, was made for our claim by somebody else. It might
// instead be our own volume, retired or edited.
func (w *World) lostTheName() bool {
	if owner := record.OwnerOf(w.Volume); owner != "" {
		stored := w.ForeignRecord
		return owner != w.Owner && stored != nil && stored.LowerClaim != w.Lower.ID()
	}
	provisioner := w.Volume.Annotations[volumehelper.AnnDynamicallyProvisioned]
	return provisioner != "" && provisioner != record.Provisioner && w.Lower.Record.UpperClaim.Is(w.Volume.Spec.ClaimRef)
}

// withdraw deletes a lower claim that nobody has used. A disk that was not made for it may hold data, and is kept.
func withdraw(w *World) Decision {
	existed := w.DiskBound() && (w.Disk.Annotations[volumehelper.AnnDynamicallyProvisioned] == "" ||
		w.Disk.Annotations[volumehelper.AnnBoundByController] != "")
	return dropLowerClaim(w, existed)
}

// Orphan reports a lower claim that nothing upstairs accounts for, and deletes it if the host asked for that.
func Orphan(w *World) Decision {
	d := Resting(Orphaned).Warn(ReasonOrphaned,
		"lower claim %s was made for claim %s, and no upper volume of %q accounts for it: restore the upper objects, or delete the lower claim",
		w.Lower.ID().ObjectName(), w.Lower.Record.UpperClaim.ObjectName(), w.Owner)
	claimed := w.Claim != nil && (w.Claim.Spec.VolumeName == w.Name || record.IDOf(w.Claim) == w.Lower.Record.UpperClaim)
	if w.DeleteOrphansAfter == 0 || w.OrphanSince.IsZero() || w.Volume != nil || claimed || w.OrphanBrake ||
		record.OtherCluster(w.Lower.Record.UpperCluster, w.UpperCluster) {
		return d
	}
	if left := w.OrphanSince.Add(w.DeleteOrphansAfter).Sub(w.Now); left > 0 {
		return d.After(left)
	}
	drop := dropLowerClaim(w, w.Lower.Record.Retain).In(Orphaned)
	if drop.Step.Rule().Verb == Delete {
		return drop.Tell(ReasonOrphanDeleted, "deleted lower claim %s, which was an orphan for %s", w.Lower.ID().ObjectName(), w.DeleteOrphansAfter)
	}
	return drop
}

// withdrawStray deletes a lower claim that cannot have been given to a pod, since pods get only the recorded one.
// Any other stray may be that claim restored from a backup, and stays as an orphan.
func withdrawStray(w *World) Decision {
	for _, s := range w.Strays {
		justMade := w.Made != "" && w.Made == s.UID
		twin := w.Lower != nil && w.Record.LowerClaim == w.Lower.ID() && s.Record.UpperClaim == w.Lower.Record.UpperClaim &&
			s.Record.Origin != record.OriginAdopted && SelectedNode(s.PersistentVolumeClaim) == ""
		if !justMade && !twin {
			continue
		}
		alone := *w
		alone.Volume, alone.Record = nil, nil
		alone.Lower, alone.LowerClass, alone.Disk, alone.DiskRecord = s.LowerClaim, s.Class, s.Disk, s.DiskRecord
		if d := withdraw(&alone); d.Step != NoStep || d.Recheck > 0 {
			if d.Step == DestroyLowerClaim {
				d.Step = DeleteLowerClaim
			}
			return d
		}
	}
	return Decision{}
}

func planWithdrawing(*World) Decision { return Resting(Releasing) }

func planNameLost(w *World) Decision {
	if w.lostTheName() && w.neverPublished() {
		return withdraw(w)
	}
	return Orphan(w)
}

func planClaimGone(w *World) Decision {
	if w.SawUnbound && w.neverPublished() {
		return withdraw(w)
	}
	return Orphan(w)
}

func planClaimMoved(w *World) Decision {
	if w.neverPublished() && !w.claimWentBack() {
		return withdraw(w)
	}
	return Orphan(w)
}
