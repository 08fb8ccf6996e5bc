package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Provisioning is the part of a World that is gathered only while a claim lacks its volume or its lower claim.
type Provisioning struct {
	Placement  Placement
	Nodes      VirtualNodes
	UpperClass *storagev1.StorageClass
	// StaticMatch is set if the upper binder has an existing volume to give the claim.
	StaticMatch bool
	// LowerMatch is set if a lower volume that exists fits the lower claim, or the one that would be made. It is gathered
	// only for a claim with a selector, which needs such a volume, or with a data source, which must not get one.
	LowerMatch bool
	Progress   Progress
	Target     Target
	Source     Source
	Pod        Pod
	// RoomShownFor is how long the scheduler would go on seeing room for the class after a refusal.
	RoomShownFor time.Duration
	// Route is the clusters above the upper one that the claim has come through, if it is a lower claim itself.
	Route []types.UID
}

// Placement is where the upper scheduler wants a claim or, if its class is Immediate, which syncer has taken it.
type Placement uint8

// The placements.
const (
	Unplaced Placement = iota
	PlacedHere
	PlacedElsewhere
	PlacedOnMissingNode
)

// Progress is how the lower cluster is getting on with claims in general.
type Progress struct {
	// Last is when a claim last got its volume, and Newest is the latest time at which any such claim began to wait.
	Last, Newest time.Time
}

// Target is where a new lower claim would go.
type Target struct {
	Name             cache.ObjectName
	NamespaceMissing bool
	// Spare is set if the usual name is taken.
	Spare bool
	// HasItsData is set if Occupant was kept from the claim that this one is a restore of.
	HasItsData bool
	// Occupant is the claim that has the name now, and OccupantRecord is set if it is ours.
	Occupant       *pvc
	OccupantRecord *record.LowerClaim
}

// RestoredWithoutVolume reports whether the claim is a backup of the one that the occupant served. Velero leaves out a
// volume whose policy is Delete, and takes its name off the claim.
func (w *World) RestoredWithoutVolume(t Target) bool {
	restored := w.Volume == nil && w.Claim.Labels[record.LabelVeleroRestore] != "" && DataSourceOf(&w.Claim.Spec) == nil
	earlier := t.OccupantRecord
	return restored && earlier.UpperClaim.ObjectName() == record.IDOf(w.Claim).ObjectName() && earlier.Holders.NameAVolume()
}

// WantedHere reports whether the claim, which has no volume, is to get one from this lower cluster.
func (w *World) WantedHere() bool {
	switch {
	case w.Placement == PlacedHere:
		return true
	case SelectedNode(w.Claim) != "":
		return w.Placement == PlacedOnMissingNode && w.ForPod
	case ClassWaits(w.UpperClass):
		return w.ForPod
	}
	// Another syncer's turn does not give the claim back to a lower claim that we made in ours.
	free := w.Placement == Unplaced || w.Lower == nil && w.turnLeft() <= 0
	return (free || w.Source.Here()) && w.topologyAllowed()
}

// diskSettlesPlace reports whether the claim is served here because its disk exists, though it has been handed back or moved
// since. Its pod's other claims may be getting their disks elsewhere by then, and the pod would fit nowhere.
func (w *World) diskSettlesPlace() bool { return w.DiskBound() && !w.Pod.Siblings }

func servedBySyncer(class *storagev1.StorageClass) bool {
	return class.Provisioner == record.StandInDriver || class.Provisioner == record.Provisioner
}

func classRetains(class *storagev1.StorageClass) bool {
	return class != nil && class.ReclaimPolicy != nil && *class.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// ClassWaits takes a class that does not exist to bind at once, as the binder does.
func ClassWaits(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// SelectedNode returns the node that a scheduler has chosen for a claim, or "".
func SelectedNode(claim *pvc) string { return claim.Annotations[volumehelper.AnnSelectedNode] }
