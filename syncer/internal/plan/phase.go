package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Phase is where an upper volume is in its life. It follows from the objects alone, and exactly one holds.
type Phase uint8

// The phases. Each needs a row in phases.
const (
	Damaged       Phase = iota // A record of ours cannot be read.
	DeletePending              // The informer has not seen our delete of the upper volume yet.

	// There is no upper volume of ours.
	NothingMade   // Nor is there a lower claim.
	OnlyDiskLeft  // Nor is there a lower claim, but a disk was retained for this very claim.
	Withdrawing   // The lower claim is being deleted.
	MarksLost     // The upper volume was ours, and its marks have been removed or overwritten.
	NameLost      // The upper volume is somebody else's.
	VolumeMissing // The claim names or once had the upper volume, which does not exist.
	ClaimGone     // The claim that the lower claim was made for does not exist.
	ClaimMoved    // That claim is to be served elsewhere.
	Unpublished   // That claim waits for its upper volume.

	// The upper volume is ours, and the lower claim that it records has everything but our label.
	LabelLost

	// The upper volume is ours, and records no disk. The three phases that follow come first all the same, and so does ClaimRestored.
	AwaitingDisk

	// The upper volume is ours, and has a claim.
	DeletedUnbound // The volume was deleted before the binder had bound it.
	OfferTaken     // The volume records a lower claim that still has its offer.
	LowerUnmarked  // The volume records a lower claim that has neither our marks nor an offer.
	LowerGone      // There is no lower claim.
	LowerDeleted   // The lower claim is being deleted.
	Reassigned     // The lower claim was made for a claim of another name, or is in the midst of an earlier claim's change.
	Serving

	// The upper volume is ours, and has no claim.
	ClaimRestored  // A claim names it, and it names that claim but for the UID.
	AwaitingBinder // Its claim has gone, and the binder has yet to say Released.
	Released       // The binder has said so, or the volume was deleted while it was free.
	Spare          // It is free for a later claim.

	phaseCount
)

var phases = [phaseCount]func(*World) Decision{
	Damaged:       planDamaged,
	DeletePending: func(*World) Decision { return Resting(Releasing) },

	NothingMade:   planFirstLowerClaim,
	OnlyDiskLeft:  planOnlyDiskLeft,
	Withdrawing:   planWithdrawing,
	MarksLost:     planMarksLost,
	NameLost:      planNameLost,
	VolumeMissing: planVolumeMissing,
	ClaimGone:     planClaimGone,
	ClaimMoved:    planClaimMoved,
	Unpublished:   planUnpublished,

	LabelLost: planLabelLost,

	AwaitingDisk: protected(planAwaitingDisk),

	DeletedUnbound: planDeletedUnbound,
	OfferTaken:     protected(planOfferTaken),
	LowerUnmarked:  protected(planLowerUnmarked),
	LowerGone:      protected(planRebind),
	LowerDeleted:   protected(holding(planLowerDeleted)),
	Reassigned:     protected(holding(planReassigned)),
	Serving:        protected(holding(planServing)),

	ClaimRestored:  protected(planClaimRestored),
	AwaitingBinder: protected(planAwaitingBinder),
	Released:       protected(planRelease),
	Spare:          protected(planSpare),
}

// PhaseOf names a world's phase.
func PhaseOf(w *World) Phase {
	switch {
	case w.Damage != nil:
		return Damaged
	case w.DeletePending:
		return DeletePending
	case w.Record == nil:
		return phaseWithoutVolume(w)
	case w.Unlabelled:
		return LabelLost
	case w.InUse():
		return phaseWithClaim(w)
	}
	return phaseWithoutClaim(w)
}

func phaseWithoutVolume(w *World) Phase {
	if w.Lower == nil && w.diskKeptForClaim() {
		return OnlyDiskLeft
	} else if w.Lower == nil {
		return NothingMade
	}
	namesVolume := w.Claim != nil && w.Claim.Spec.VolumeName == w.Name
	sameClaim := w.Claim != nil && record.IDOf(w.Claim) == w.Lower.Record.UpperClaim
	// A restore of etcd can take a claim back to before it had the volume. Its data is here, wherever it is placed,
	// and even if the volume had gone on to a later claim.
	firstClaim := sameClaim || w.Claim != nil && record.VolumeNameOf(w.Claim) == w.Name
	hadVolume := firstClaim && w.Claim.Spec.VolumeName == "" && w.Lower.Record.Holders.NameAVolume()
	mayHaveData := w.Lower.Spec.VolumeName != "" && !w.Lower.Record.NeverHeld()
	needed := w.Volume == nil && (namesVolume || hadVolume) && !record.Terminating(w.Claim) && w.Lower.protected() && mayHaveData
	switch {
	case w.Volume != nil && w.marksLost():
		return MarksLost
	case record.Terminating(w.Lower) && !needed:
		return Withdrawing
	case w.Volume != nil:
		return NameLost
	case namesVolume, hadVolume:
		return VolumeMissing
	case !sameClaim:
		return ClaimGone
	case w.Claim.Spec.VolumeName != "" || !w.WantedHere() && !w.diskSettlesPlace():
		return ClaimMoved
	}
	return Unpublished
}

func phaseWithClaim(w *World) Phase {
	switch {
	case record.Terminating(w.Volume) && w.Claim.Spec.VolumeName == "" && w.Volume.Status.Phase != corev1.VolumeBound &&
		slices.Contains(w.Volume.Finalizers, record.VolumeFinalizer):
		return DeletedUnbound
	case w.takenOffer() != nil:
		return OfferTaken
	case w.Unmarked != nil:
		return LowerUnmarked
	case w.Record.LowerVolume.Name == "":
		return AwaitingDisk
	case w.Lower == nil:
		return LowerGone
	case record.Terminating(w.Lower):
		return LowerDeleted
	case !w.madeForThisName(), w.WouldInherit():
		return Reassigned
	}
	return Serving
}

func phaseWithoutClaim(w *World) Phase {
	switch {
	case claimRestored(w):
		return ClaimRestored
	case w.Record.LowerVolume.Name == "":
		return AwaitingDisk
	case w.released(), record.Terminating(w.Volume) && !w.reserved():
		return Released
	case w.reserved():
		return AwaitingBinder
	}
	return Spare
}

// claimRestored reports whether the claim and the volume name each other but for the UID. Once the lower claim has
// been given up, binding the volume again is for an administrator to allow, as with any released volume.
func claimRestored(w *World) bool {
	if w.Claim == nil || w.Claim.Spec.VolumeName != w.Name || record.Terminating(w.Volume) {
		return false
	}
	if !w.reserved() {
		// The binder fills in a missing UID itself, but not for a claim that says it is bound already.
		return w.Claim.Annotations[volumehelper.AnnBindCompleted] != ""
	}
	if w.Lower == nil {
		// That gives the claim no disk. It is then reported lost, and can be offered the stray.
		return !w.diskOurs() && w.strayServesName()
	}
	return !record.Terminating(w.Lower) && w.madeForThisName()
}

func planDamaged(w *World) Decision {
	return Resting(Lost).Warn(ReasonDamagedRecord, "%v: nothing is changed until it is restored, or a release that can read it runs", w.Damage)
}

// protected puts our finalizer back on the upper volume before anything else is decided.
func protected(decide func(*World) Decision) func(*World) Decision {
	return func(w *World) Decision {
		if record.Terminating(w.Volume) || slices.Contains(w.Volume.Finalizers, record.VolumeFinalizer) {
			return decide(w)
		}
		return PatchVolume(ProtectUpperVolume, w.Volume, func(v *pv) { record.SetFinalizer(&v.ObjectMeta, record.VolumeFinalizer, true) }).In(Pending)
	}
}
