package plan

import (
	"slices"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Phase is where an upper volume is in its life. It follows from the objects alone, and exactly one holds.
type Phase uint8

// The phases. Each has a condition in Phases, a function in planFor, and a file.
const (
	Paused     Phase = iota // A record of ours cannot be read, or the informer has not seen our delete of the upper volume.
	Projection              // The upper volume is somebody else's network storage.
	Unmarked                // The upper volume or the lower claim was ours, and has lost our marks.

	// There is no upper volume of ours.

	NewClaim        // Nor is there a lower claim.
	Unpublished     // The claim waits for its upper volume.
	ClaimGone       // The claim that the lower claim was made for does not exist.
	ServedElsewhere // That claim has, or is to get, its volume from somebody else.
	Withdrawing     // The lower claim is being deleted, and no claim needs it.
	VolumeMissing   // The claim names or once had the upper volume, which does not exist.

	// The upper volume is ours.

	Binding      // The binder passes it over: it was deleted before it was bound, or its claim was restored.
	OfferTaken   // It records a lower claim that still has its offer.
	AwaitingDisk // It records no disk. In the phases that follow, it does.
	Rebinding    // It has a claim, and needs a new lower claim.
	Serving      // It has a claim, and a lower claim.
	Unclaimed    // It has no claim.
	phaseCount
)

// Phases says of each phase whether its condition holds. No condition depends on the order of the others, and the search
// checks that exactly one holds in every state that it reaches.
func Phases(w *World) (holds [phaseCount]bool) {
	holds[Paused] = w.Damage != nil || w.DeletePending
	holds[Projection] = !holds[Paused] && w.projecting()
	switch {
	case holds[Paused], holds[Projection]:
	case w.Record == nil && w.Lower == nil:
		holds[VolumeMissing], holds[NewClaim] = w.diskKeptForClaim(), !w.diskKeptForClaim()
	case w.Record == nil:
		phasesWithoutVolume(w, &holds)
	default:
		phasesWithVolume(w, &holds)
	}
	return holds
}

func phasesWithoutVolume(w *World, holds *[phaseCount]bool) {
	noVolume, deleted := w.Volume == nil, record.Terminating(w.Lower)
	marksLost := !noVolume && w.marksLost()
	namesVolume := w.Claim != nil && w.Claim.Spec.VolumeName == w.Name
	// A restore of etcd can take a claim back to before it had the volume. Its data is here, wherever it is placed,
	// and even if the volume had gone on to a later claim.
	firstClaim := w.sameClaim() || w.Claim != nil && record.VolumeNameOf(w.Claim) == w.Name
	hadVolume := firstClaim && w.Claim.Spec.VolumeName == "" && w.Lower.Record.Holders.NameAVolume()
	missing := noVolume && (namesVolume || hadVolume)
	mayHaveData := w.Lower.Spec.VolumeName != "" && !w.Lower.Record.NeverHeld()
	needed := missing && !record.Terminating(w.Claim) && w.Lower.protected() && mayHaveData
	firstAttempt := noVolume && !missing && !deleted
	// A disk that exists settles the place, unless the pod's other claims may be getting their disks elsewhere by now.
	staysHere := w.sameClaim() && w.Claim.Spec.VolumeName == "" && (w.WantedHere() || w.DiskBound() && !w.Pod.Siblings)

	holds[Unmarked] = marksLost
	holds[Withdrawing] = deleted && !needed && !marksLost
	holds[VolumeMissing] = missing && (!deleted || needed)
	holds[ClaimGone] = firstAttempt && !w.sameClaim()
	holds[Unpublished] = firstAttempt && staysHere
	holds[ServedElsewhere] = firstAttempt && w.sameClaim() && !staysHere || !noVolume && !deleted && !marksLost
}

func phasesWithVolume(w *World, holds *[phaseCount]bool) {
	inUse, hasDisk := w.InUse(), w.Record.LowerVolume.Name != ""
	passedOver := inUse && w.deletedUnbound() || !inUse && claimRestored(w)
	offerTaken := inUse && w.takenOffer() != nil
	needsConsent := inUse && w.Unmarked != nil && !offerTaken
	inOrder := !w.Unlabelled && !passedOver && !offerTaken && !needsConsent
	lowerClaimFits := inUse && w.HasLiveLowerClaim() && w.madeForThisName() && !w.wouldInherit()

	holds[Unmarked] = w.Unlabelled || needsConsent && !passedOver
	holds[Binding] = passedOver && !w.Unlabelled
	holds[OfferTaken] = offerTaken && !passedOver && !w.Unlabelled
	holds[AwaitingDisk] = inOrder && !hasDisk
	holds[Rebinding] = inOrder && hasDisk && inUse && !lowerClaimFits
	holds[Serving] = inOrder && hasDisk && lowerClaimFits
	holds[Unclaimed] = inOrder && hasDisk && !inUse
}

// PhaseOf names a world's phase.
func PhaseOf(w *World) Phase {
	holds := Phases(w)
	return Phase(slices.Index(holds[:], true))
}

var planFor = [phaseCount]func(*World) Decision{
	Paused:          planPaused,
	Projection:      planProjection,
	Unmarked:        planUnmarked,
	NewClaim:        planNewClaim,
	Unpublished:     planUnpublished,
	ClaimGone:       planClaimGone,
	ServedElsewhere: planServedElsewhere,
	Withdrawing:     planWithdrawing,
	VolumeMissing:   planVolumeMissing,
	Binding:         planBinding,
	OfferTaken:      func(w *World) Decision { return protected(w, planOfferTaken) },
	AwaitingDisk:    func(w *World) Decision { return protected(w, planAwaitingDisk) },
	Rebinding:       func(w *World) Decision { return protected(w, planRebinding) },
	Serving:         func(w *World) Decision { return protected(w, planServing) },
	Unclaimed:       func(w *World) Decision { return protected(w, planUnclaimed) },
}

// MayGiveUpLowerClaim reports whether the lower claim is unbound, and is not simply waiting for its disk.
func (w *World) MayGiveUpLowerClaim() bool {
	if w.Lower == nil || w.Lower.Spec.VolumeName != "" {
		return false
	}
	if w.Record != nil {
		return record.Terminating(w.Lower) || !w.InUse() || !w.madeForThisName()
	}
	return PhaseOf(w) != Unpublished || w.Source.State != Intact || len(w.Offers) > 0
}
