package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// World is everything that the plan decides on. It is about one upper volume, which need not exist yet or any more:
// the volume's name is the one thing that lasts while claims come, go, and are restored under new UIDs.
type World struct {
	*Settings
	Attempts
	Memory
	Name string
	// UpperCluster and LowerCluster are the UIDs of the two kube-system namespaces.
	UpperCluster, LowerCluster types.UID

	// Claim has the name that the volume or lower claim refers to. It may be a later claim of that name.
	Claim  *pvc
	Volume *pv
	Record *record.UpperVolume // Set if Volume is ours.
	// ForeignRecord is set if Volume is not ours, and has an upper volume's record all the same.
	ForeignRecord *record.UpperVolume
	Lower         *LowerClaim
	// Unmarked is the very claim that Record names, if it lacks our marks for this volume. Lower is then nil.
	Unmarked *pvc
	// Unlabelled is set if the owner's label is all that Unmarked lacks.
	Unlabelled bool
	// Offers are the claims, in the mapped namespace, that are offered to Claim.
	Offers []Offer
	// Strays come from a second replica, a start from an old list, a restore below, or another lower cluster.
	Strays []Stray
	// Duplicates are somebody's claims that have a copy of Lower's marks.
	Duplicates []*pvc
	// Disk is the lower volume of the name that Lower or Record refers to. It may be somebody else's by now.
	Disk       *pv
	DiskRecord *record.Disk // Set if Disk has our mark for this volume.
	// DiskTaken is set if Disk was marked for another volume or owner, while bound to the claim that it names now.
	DiskTaken bool
	// LowerClass is gathered only while the lower claim lacks its disk or its upper volume.
	LowerClass *storagev1.StorageClass
	// DiskComing is set if the lower claim is unbound, and a volume names it already. It is gathered only if MayGiveUpLowerClaim.
	DiskComing bool
	// DirectoryRetained is set if another claim's retained disk is a directory that is named after the lower claim, and that its
	// driver may therefore use again. It is gathered only if MayGiveUpLowerClaim, or the claim or its source has gone.
	DirectoryRetained bool
	// CloneGoingFirst is an unbound clone of Lower that is about to be withdrawn. It is gathered only while Lower is being deleted.
	CloneGoingFirst string

	// DeletePending is set if the informer has not seen our delete of the upper volume yet.
	DeletePending bool
	// Unhurried is set when the volume has its turn to be brought up to the present format.
	Unhurried bool
	// Quarantined is set while no disk may be destroyed, because the upper cluster was restored or copied.
	Quarantined bool
	// LowerRestored is when the lower cluster was last found to have gone back in time, if ever.
	LowerRestored time.Time
	// Damage is why a record of ours cannot be read.
	Damage error

	Provisioning

	// OrphanSince is when this process found the lower claim orphaned, with nothing but its grace period to keep it.
	OrphanSince time.Time
	// OrphanBrake is set while too large a share of the lower claims are orphans.
	OrphanBrake bool
}

// LowerClaim is a lower claim of ours.
type LowerClaim struct {
	*corev1.PersistentVolumeClaim
	Record record.LowerClaim
}

// ID identifies the claim.
func (c *LowerClaim) ID() record.ClaimID { return record.IDOf(c.PersistentVolumeClaim) }

// Restored reports whether the record was written on an earlier claim of this name.
func (c *LowerClaim) Restored() bool { return c.Record.UID != "" && c.Record.UID != c.UID }

// protected reports whether the claim has our finalizer.
func (c *LowerClaim) protected() bool { return slices.Contains(c.Finalizers, record.ClaimFinalizer) }

// Stray is a further lower claim made for the same upper volume, with what withdrawing it depends on.
type Stray struct {
	*LowerClaim
	Class      *storagev1.StorageClass
	Disk       *pv
	DiskRecord *record.Disk
	DiskComing bool
}

// Offer is a lower claim that somebody has offered to the upper claim.
type Offer struct {
	Claim *pvc
	// Record is set if the claim has our marks, and Damage if those cannot be read.
	Record *record.LowerClaim
	Damage error
	// Serves is the other upper volume that those marks name, if it exists.
	Serves *pv
	// Disk is the volume that the claim names.
	Disk *pv
}

func (o Offer) name() cache.ObjectName { return cache.MetaObjectToName(o.Claim) }

// InUse reports whether the upper volume is bound, or being bound, to a claim that exists.
func (w *World) InUse() bool {
	return w.Claim != nil && record.IDOf(w.Claim).Is(w.Volume.Spec.ClaimRef) &&
		(w.Claim.Spec.VolumeName == "" || w.Claim.Spec.VolumeName == w.Name)
}

// reserved reports whether the upper volume names one particular claim, existing or not.
func (w *World) reserved() bool {
	return w.Volume.Spec.ClaimRef != nil && w.Volume.Spec.ClaimRef.UID != ""
}

// released does not trust the phase alone, which lags behind a claimRef that is set to an existing claim.
func (w *World) released() bool { return record.Released(w.Volume) && !w.InUse() }

// HasLiveLowerClaim reports whether there is a lower claim that is not being deleted.
func (w *World) HasLiveLowerClaim() bool { return w.Lower != nil && !record.Terminating(w.Lower) }

func (w *World) lowerDeleted() bool { return w.Lower != nil && record.Terminating(w.Lower) }

// sameClaim reports whether the upper claim is the very one that the lower claim serves.
func (w *World) sameClaim() bool {
	return w.Claim != nil && record.IDOf(w.Claim) == w.Lower.Record.UpperClaim
}

// madeForThisName reports whether the lower claim serves an upper claim of the present one's name.
func (w *World) madeForThisName() bool {
	return w.Lower.Record.UpperClaim.ObjectName() == record.IDOf(w.Claim).ObjectName()
}

// markedLost reports whether the upper volume says that its disk is lost.
func (w *World) markedLost() bool { return w.Volume.Annotations[record.AnnLost] != "" }

// ownOrNobodys reports whether the owner that was found on an object leaves it free for us to take.
func (w *World) ownOrNobodys(owner string) bool { return owner == "" || owner == w.Owner }
