package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// DiskBound reports whether the lower claim and the disk name each other.
func (w *World) DiskBound() bool {
	return w.Lower != nil && w.Disk != nil && w.Lower.Spec.VolumeName == w.Disk.Name && w.Lower.ID().Is(w.Disk.Spec.ClaimRef)
}

// diskReplaced reports whether the volume of the recorded name is not the recorded disk.
func (w *World) diskReplaced() bool {
	return w.Record != nil && w.Record.LowerVolume.Name != "" && !w.Record.LowerVolume.Is(w.Disk)
}

// diskOurs reports whether the disk is bound to our lower claim, or has had no other claim since it last was.
func (w *World) diskOurs() bool {
	if w.DiskBound() {
		return true
	}
	if w.Disk == nil || w.Record == nil {
		return false
	}
	// The offered claim has gone before we marked it, and its consent with it.
	consentGone := w.Record.Offered && w.DiskRecord == nil
	if w.diskReplaced() || w.DiskTaken || w.Record.WrongDisk || w.Unmarked != nil || consentGone {
		return false
	}
	ref, last := w.Disk.Spec.ClaimRef, w.Record.LowerClaim
	if last.Is(ref) || w.DiskRecord != nil && w.DiskRecord.LowerClaim.Is(ref) {
		return true
	}
	// Somebody has cleared the claimRef or its UID, so it no longer says who used the disk last.
	freed := ref == nil || ref.UID == "" && cache.NewObjectName(ref.Namespace, ref.Name) == last.ObjectName()
	mayBeScrubbed := !record.Retained(w.Disk)
	remadeOrAnothers := w.DiskRecord == nil && (w.Record.LowerVolume.UID != w.Disk.UID || record.DiskOwnerOf(w.Disk) != "")
	return freed && !mayBeScrubbed && !remadeOrAnothers && !w.markedLost()
}

// diskArrived reports whether a volume that records no disk has one to record.
func (w *World) diskArrived() bool {
	if !w.diskOurs() || w.Record.WrongDisk {
		return false
	}
	// A disk that was finished after its lower claim had gone is being deleted, and no pod has used it.
	tooLate := w.Lower == nil && w.Record.NeverHadData() && (!record.Retained(w.Disk) || record.Terminating(w.Disk))
	return !tooLate
}

// retainIsOurs reports whether the disk has a note from us of the policy to go back to.
func (w *World) retainIsOurs() bool { return w.DiskRecord != nil && w.DiskRecord.FormerPolicy != "" }

// lowerRetains reports whether the lower cluster itself says Retain.
func (w *World) lowerRetains() bool {
	return w.diskOurs() && record.Retained(w.Disk) && !w.retainIsOurs()
}

func (w *World) diskMarked() bool {
	return w.DiskRecord != nil && (w.Disk.Spec.ClaimRef == nil || w.DiskRecord.LowerClaim.Is(w.Disk.Spec.ClaimRef))
}

// DiskMadeForClaim reports whether a provisioner made the bound disk for the lower claim. Any other was free, or was reserved
// for the claim's name, and may hold somebody's data. A volume's name shows nothing: some provisioners choose their own.
func (w *World) DiskMadeForClaim() bool {
	provisioned := w.Disk.Annotations[volumehelper.AnnDynamicallyProvisioned] != ""
	matched := w.Disk.Annotations[volumehelper.AnnBoundByController] != ""
	return provisioned && !matched && !w.Disk.CreationTimestamp.Before(&w.Lower.CreationTimestamp)
}

// provisionerAsked reports whether the lower claim is unbound, and has all that a provisioner needs to begin its disk.
func (w *World) provisionerAsked() bool {
	lower := w.Lower.PersistentVolumeClaim
	placed := !ClassWaits(w.LowerClass) || SelectedNode(lower) != ""
	return lower.Spec.VolumeName == "" && lower.Spec.Selector == nil && placed
}

// diskUnderWay reports whether a provisioner is at work on the lower claim, and has not said that it fails.
func (w *World) diskUnderWay() bool {
	hasProvisioner := w.LowerClass != nil && w.LowerClass.Provisioner != volumehelper.NotSupportedProvisioner
	return hasProvisioner && w.provisionerAsked() && !w.Failing && w.Source.State == Intact
}

// mayGetRetainedDirectory reports whether a provisioner may be giving the lower claim the directory of a retained disk. It would
// wipe that if the claim had gone when it finished. Nothing shows that no attempt is under way, not even a warning of failure.
func (w *World) mayGetRetainedDirectory() bool { return w.DirectoryRetained && w.provisionerAsked() }

// hasNoDisk reports whether the lower claim is unbound, and no upper volume is known to wait for it. The delete carries
// the claim's version, so it fails if the claim has been bound since.
func (w *World) hasNoDisk() bool {
	return w.Lower.Spec.VolumeName == "" && !w.Holders().NameAVolume() && !w.Shared()
}

// AwaitsRecordedDisk reports whether the recorded disk was made for this claim, which a restore of etcd has left unbound.
// The provisioner may find that disk again at any moment, and would destroy it if the claim had gone.
func (c *LowerClaim) AwaitsRecordedDisk(stored *record.UpperVolume) bool {
	return stored != nil && c.Spec.VolumeName == "" && record.ProvisionedName(c.ID()) == stored.LowerVolume.Name
}

// wouldInherit reports whether the lower claim is in the midst of a change that an earlier upper claim asked for, and
// the present one does not. Such a request cannot always be taken back.
func (w *World) wouldInherit() bool {
	lower := w.Lower
	served := lower.Status.Phase == corev1.ClaimBound && w.DiskBound() && !w.diskReplaced()
	if lower.Record.UpperClaim.UID == w.Claim.UID || !served || w.Shared() {
		return false
	}
	request := lower.Spec.Resources.Requests.Storage()
	resizing := request.Cmp(*lower.Status.Capacity.Storage()) > 0 && !request.Equal(*w.Claim.Spec.Resources.Requests.Storage())
	modifying := record.AttributeClassOf(&lower.Spec) != ptr.Deref(lower.Status.CurrentVolumeAttributesClassName, "") &&
		lower.Record.Sent.AttributeClass != record.AttributeClassOf(&w.Claim.Spec)
	return resizing || modifying
}
