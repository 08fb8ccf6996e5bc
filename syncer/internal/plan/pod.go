package plan

import (
	"cmp"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// ErrPermanent is wrapped by an error of PreparePod that trying again will not cure, as when a claim lives in another
// cluster. All its other errors are transient.
var ErrPermanent = errors.New("the pod cannot run in this lower cluster")

// Permanent returns an error that wraps ErrPermanent.
func Permanent(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrPermanent, fmt.Sprintf(format, args...))
}

// UsableBy reports whether a pod of an upper claim may be given the lower claim, as the one that will have its data.
func (w *World) UsableBy(claim *pvc) bool {
	id := record.IDOf(claim)
	complete := w.Damage == nil && w.HasLiveLowerClaim() && w.Volume != nil && w.InUse()
	if !complete || record.IDOf(w.Claim) != id || !w.madeForThisName() {
		return false
	}
	if w.projecting() {
		locked := !singleNode(w.Claim) || w.Claim.Annotations[record.AnnProjectedTo] == w.Owner
		return w.DiskBound() && w.DiskRecord != nil && w.Listed() && !w.projectionOutdated() && locked
	}
	// A pod may write only to a disk that is on record as needed.
	onRecord := w.IsHolder() || w.Lower.Record.Old() && w.Listed()
	deletedUnbound := record.Terminating(w.Volume) && w.Claim.Spec.VolumeName == ""
	// The volume has had another claim, and may yet go to another.
	contested := w.Name != record.ProvisionedName(id) && claim.Annotations[volumehelper.AnnBindCompleted] == ""
	if w.Record == nil || !onRecord || deletedUnbound || contested || w.wouldInherit() {
		return false
	}
	if w.Record.LowerVolume.Name == "" {
		return w.readyForFirstPod()
	}
	return w.DiskBound() && !w.diskReplaced()
}

// readyForFirstPod reports whether a pod may have the lower claim of a volume that records no disk.
func (w *World) readyForFirstPod() bool {
	empty := !w.lowerHasSource() && !w.Record.WrongDisk
	recorded := w.Record.GivenToPod && w.Record.LowerClaim == w.Lower.ID() && !w.Record.Unprovisioned
	return empty && recorded && w.Lower.Status.Phase != corev1.ClaimLost
}

// WhyNotUsableBy explains why UsableBy is false. d is the latest decision.
func (w *World) WhyNotUsableBy(claim *pvc, d Decision) error {
	foreignVolume := w.Volume != nil && w.Record == nil && record.IDOf(claim).Is(w.Volume.Spec.ClaimRef)
	otherClass := claim.Spec.VolumeName == "" && volumehelper.PersistentVolumeClaimHasClass(claim) && !w.Serves(claim)
	switch {
	case record.Terminating(claim):
		return errors.New("it is being deleted")
	case w.Damage != nil:
		return w.Damage
	case w.Claim != nil && record.IDOf(w.Claim) != record.IDOf(claim):
		return fmt.Errorf("volume %s is another claim's", w.Name)
	case d.State == Lost && w.Volume == nil:
		return Permanent("its disk is lost: %s", d.Notice.Message)
	case d.State == Lost && w.InUse():
		return Permanent("its disk is lost: %s", cmp.Or(w.Volume.Annotations[record.AnnLost], d.Notice.Message))
	case foreignVolume && w.unreachable() != nil:
		return Permanent("%v", w.unreachable())
	case foreignVolume && w.lockedOut():
		return Permanent("it is for one node, and is projected into the lower cluster of %q: "+
			"once no pod there uses it, set its annotation %s to %q", w.Claim.Annotations[record.AnnProjectedTo], record.AnnProjectedTo,
			w.Owner)
	case !foreignVolume && otherClass && w.Lower == nil && !w.Projects:
		return Permanent("%q does not serve its class %q", w.Owner, volumehelper.GetPersistentVolumeClaimClass(claim))
	case w.Volume == nil && w.Placement == PlacedElsewhere && SelectedNode(claim) != "":
		return fmt.Errorf("it is being provisioned for node %s", SelectedNode(claim))
	}
	return errors.New(cmp.Or(d.Notice.Message, "it has no lower claim that a pod can use yet"))
}
