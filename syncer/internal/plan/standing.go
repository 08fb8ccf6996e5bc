package plan

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Home is the lower cluster that a claim is tied to, by its volume or by its data source.
type Home uint8

// The homes.
const (
	Anywhere Home = iota
	Here
	Elsewhere
	// Undecided is for a claim whose source does not exist yet, or is not ready.
	Undecided
)

// Standing is what package placement needs to know of a claim.
type Standing struct {
	Volume string
	// Claim is nil for a volume that has none.
	Claim *pvc
	// New is set if the claim is ours to provision, and has never had a volume.
	New       bool
	Placement Placement
	Home      Home
	// Waits is set if the upper class is WaitForFirstConsumer.
	Waits bool

	// Lower is nil unless there is a lower claim of ours that is not being deleted.
	Lower *pvc
	// DiskBegun is set if Lower has its disk, or a provisioner is at work on it.
	DiskBegun bool
	// NeedsPlaceholder is set if Lower or its source gets its disk only for a pod, and the real pod cannot come first.
	NeedsPlaceholder bool
	// OnlySourceAwaitsPod is set if Lower's own class is Immediate. The lower scheduler would not place a pod that named Lower
	// until that was bound, which takes the source's disk, which takes that pod.
	OnlySourceAwaitsPod bool
	// FreeVolumeFits is set if the lower scheduler would give Lower a free volume in place of having it filled.
	FreeVolumeFits bool
	// SourceClaim is the lower claim that Lower is a clone of, and SourceAffinity is where its disk can be reached.
	SourceClaim    *pvc
	SourceAffinity *corev1.VolumeNodeAffinity
}

// Standing describes the world's claim.
func (w *World) Standing() Standing {
	s := Standing{Volume: w.Name, Claim: w.Claim, New: w.claimIsNew(), Placement: w.Placement, Home: w.home()}
	if s.Waits = ClassWaits(w.UpperClass); !w.HasLiveLowerClaim() || s.Home == Elsewhere {
		return s
	}
	s.Lower = w.Lower.PersistentVolumeClaim
	s.DiskBegun = s.Lower.Spec.VolumeName != "" || w.diskUnderWay()
	s.OnlySourceAwaitsPod = w.Source.AwaitsPod && s.Lower.Spec.VolumeName == "" && !w.lowerAwaitsPod()
	if w.lowerAwaitsPod() && w.lowerHasSource() || s.OnlySourceAwaitsPod {
		s.NeedsPlaceholder = w.Source.State == Intact && (w.Record != nil || PhaseOf(w) == Unpublished || PhaseOf(w) == VolumeMissing)
		s.FreeVolumeFits = w.LowerMatch && w.lowerAwaitsPod()
		s.SourceClaim, s.SourceAffinity = w.Source.Claim, w.Source.Affinity
	} else if w.lowerAwaitsPod() && w.EmptyClaimsWait {
		s.NeedsPlaceholder = s.New && w.WantedHere() && !w.ForPod && !w.lowerAwaitsMatch()
	}
	return s
}

func (w *World) claimIsNew() bool {
	// Only a restore of etcd takes a claim back to before it had its volume. Its data is here.
	hadVolume := w.Holders().NameAVolume()
	return w.claimAwaitsThisVolume() && !hadVolume && !w.StaticMatch && !w.leftToPopulator()
}

func (w *World) home() Home {
	switch {
	case w.Record != nil:
		return Here
	case w.Volume != nil && record.OwnerOf(w.Volume) != "":
		return Elsewhere
	case !w.claimIsNew():
		return Anywhere
	case w.Source.Here():
		return Here
	case w.Source.OtherOwner != "", w.sourceUnmapped():
		return Elsewhere
	case w.Source.Pending:
		return Undecided
	}
	return Anywhere
}
