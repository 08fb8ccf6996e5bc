package plan

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// An offer is taken in two writes. First the upper volume records the offered claim, and then that claim is marked. In
// the other order, a crash would leave a lower claim of ours that no upper volume accounts for.

// orOffer returns what an offer calls for, or else d, the phase's own decision.
func orOffer(w *World, phase Phase, d Decision) Decision {
	if len(w.Offers) == 0 || phase == OfferTaken || record.Terminating(w.Claim) {
		return d
	}
	offer := w.Offers[0]
	diskLost := w.Record != nil && w.InUse() && d.State == Lost
	needsConsent := phase == Unmarked && w.Record != nil && !w.Unlabelled
	getsConsent := needsConsent && (w.UnmarkedInDoubt() || offer.Claim.UID == w.Unmarked.UID)
	nothingToServeIt := w.Volume == nil && (phase == NewClaim && !w.StaticMatch || phase == VolumeMissing && d.State == Orphaned)
	unpublished := phase == Unpublished || phase == ServedElsewhere && w.Volume == nil && w.Claim.Spec.VolumeName == ""
	hasVolume := d.State == Bound || d.State == BoundWithoutDisk || needsConsent || w.Record == nil && w.Volume != nil

	take := acceptOffer
	switch {
	case diskLost, getsConsent, w.Record == nil && w.retired():
	case nothingToServeIt:
		take, d = publishOffer, Resting(max(d.State, Pending)) // The claim waits, rather than get an empty disk.
	case unpublished && w.Lower.UID != offer.Claim.UID:
		take, d = publishOffer, Resting(Pending) // The lower claim that was made for it becomes a stray.
	case hasVolume:
		return refuseOffer(d, offer, "this claim has volume "+w.Name+" already: offer it to a new claim")
	default:
		return d // It has yet to show whether the claim needs a disk.
	}
	if len(w.Offers) > 1 {
		return refuseOffer(d, offer,
			fmt.Sprintf("%s is offered to this claim too: remove the annotation %s from one of them", w.Offers[1].name(), record.AnnOffer))
	}
	if why := offer.misfit(w); why != "" {
		return refuseOffer(d, offer, why)
	}
	return take(w, offer)
}

func refuseOffer(d Decision, offer Offer, why string) Decision {
	if d.Step != NoStep {
		return d
	}
	return d.Warn(ReasonOfferRefused, "the offer of lower claim %s is not taken: %s", offer.name(), why)
}

// retired reports whether the claim is bound to a volume that a syncer has let go of, and that pods here can use.
func (w *World) retired() bool {
	if w.Volume == nil || !w.InUse() || record.OwnerOf(w.Volume) != "" {
		return false
	}
	by := w.Volume.Annotations[record.AnnRetiredBy]
	return by == w.Owner || by != "" && w.Nodes.pin(w.Volume)
}

// misfit says why the offered claim cannot serve the upper one, with the way out.
func (o Offer) misfit(w *World) string {
	upper, id := &w.Claim.Spec, record.IDOf(o.Claim)
	mode := ptr.Deref(upper.VolumeMode, corev1.PersistentVolumeFilesystem)
	markedFor := o.Claim.Annotations[record.AnnUpperVolume]
	switch owner := record.OwnerOf(o.Claim); {
	case w.Volume == nil && !w.Serves(w.Claim):
		return fmt.Sprintf("%q does not serve class %q: give this claim a class that it serves", w.Owner,
			volumehelper.GetPersistentVolumeClaimClass(w.Claim))
	case owner != "" && owner != w.Owner:
		return fmt.Sprintf("it is owned by %q: retire that owner first", owner)
	case o.Damage != nil:
		return o.Damage.Error()
	case o.Serves != nil:
		return "it serves upper volume " + o.Serves.Name + ": bind a claim to that volume instead"
	case o.Record != nil && markedFor != w.Name && o.Record.Holders.Outside(w.UpperCluster):
		return fmt.Sprintf("another upper cluster holds it: to share its disk, create claim %s with volumeName %s",
			o.Record.UpperClaim.ObjectName(), markedFor)
	case o.Record != nil && o.Record.Origin == record.OriginProjected:
		return "it only stands for shared storage of the upper cluster: bind a claim to that storage instead"
	case record.Terminating(o.Claim) || o.Disk != nil && record.Terminating(o.Disk):
		return "it or its volume is being deleted: set the lower volume to Retain, bind the disk to a new lower claim, and offer that"
	case o.Disk == nil || !id.Is(o.Disk.Spec.ClaimRef) || o.Claim.Status.Phase != corev1.ClaimBound:
		return "it is not Bound: if its class waits for a consumer, run a pod that uses it in the lower cluster"
	case !w.ownOrNobodys(record.DiskOwnerOf(o.Disk)):
		return fmt.Sprintf("its volume is owned by %q: retire that owner first", record.DiskOwnerOf(o.Disk))
	case o.Disk.Spec.Capacity.Storage().Cmp(*upper.Resources.Requests.Storage()) < 0:
		return fmt.Sprintf("it has %s, and this claim asks for %s: expand it, or offer it to a smaller claim",
			o.Disk.Spec.Capacity.Storage(), upper.Resources.Requests.Storage())
	case !volumehelper.CheckAccessModes(w.Claim, o.Disk):
		return fmt.Sprintf("it has access modes %v, and this claim asks for %v: offer it to a claim that matches", o.Disk.Spec.AccessModes,
			upper.AccessModes)
	case ptr.Deref(o.Disk.Spec.VolumeMode, corev1.PersistentVolumeFilesystem) != mode:
		return fmt.Sprintf("its volume mode is not %s: offer it to a claim that matches", mode)
	}
	return ""
}

// publishOffer makes the upper volume for an offered claim.
func publishOffer(w *World, offer Offer) Decision {
	volume, stored := describeVolume(withDisk(w, offer.Claim, offer.Disk))
	stored.Offered = true
	stored.Mark(&volume.ObjectMeta, w.Owner)
	return Decision{Step: PublishOffer, Object: volume, State: Pending}
}

func acceptOffer(w *World, offer Offer) Decision {
	stored := *cmp.Or(w.Record, w.ForeignRecord, &record.UpperVolume{})
	stored.UpperCluster, stored.LowerCluster, stored.UpperClaimUID = w.UpperCluster, w.LowerCluster, w.Claim.UID
	stored.LowerClaim, stored.LowerVolume = record.IDOf(offer.Claim), record.DiskOf(offer.Disk)
	stored.Source, stored.Unprovisioned, stored.WrongDisk, stored.Offered = "", false, false, true
	return Edit(AcceptOffer, w.Volume, func(v *pv) {
		stored.TakeOver(v, w.Owner)
		delete(v.Annotations, record.AnnLost)
	}).In(Pending)
}
