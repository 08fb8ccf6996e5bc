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
	Affinity   *corev1.VolumeNodeAffinity
	UpperClass *storagev1.StorageClass
	// StaticMatch is set if the upper binder has an existing volume to give the claim.
	StaticMatch bool
	// LowerMatch is set if the lower claim has a selector, and a free lower volume fits it.
	LowerMatch bool
	Progress   Progress
	Target     Target
	Source     Source
	Group      Group
	// RoomShownFor is how long the scheduler would go on seeing room for the class after a refusal.
	RoomShownFor time.Duration
	// VirtualNode is one of ours, if the claim has to be steered to its source.
	VirtualNode string
	// Route is the clusters above the upper one that the claim has come through, if it is a lower claim itself.
	Route []types.UID
}

// Placement is where the upper scheduler wants a claim.
type Placement uint8

// The placements.
const (
	Unplaced Placement = iota
	PlacedHere
	PlacedElsewhere
	// PlacedOnMissingNode is for a node that does not exist, and whose labels therefore cannot say whose it is.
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
	// Occupant is the claim that has the name now, and OccupantRecord is set if it is ours.
	Occupant       *pvc
	OccupantRecord *record.LowerClaim
}

// Source is the claim or snapshot that a new claim is to be filled from.
type Source struct {
	Lower cache.ObjectName // Set if it is in our lower cluster.
	// Volume is the upper volume that Lower serves, a snapshot's handle, or World.MappedSource.
	Volume string
	// Pending is set if it does not exist or is not bound yet.
	Pending bool
	// Lost is set, with Pending, if its upper volume is marked lost.
	Lost bool
	// Held is set once Lower records our lower claim as its copy, or is a snapshot whose release has not begun.
	Held bool
	// GivenUp is set if Lower has lost its upper claim, and is being deleted or waits for a pod to have its disk made.
	GivenUp bool
	// OtherOwner is the syncer that has it, if that is another.
	OtherOwner string
	// Snapshot is set for a snapshot that is not left to the host. Why says what it waits for, or why it is refused.
	Snapshot bool
	Why      string
}

// Here reports whether the source is in our lower cluster, so that no other could serve the claim.
func (s Source) Here() bool { return s.Lower != cache.ObjectName{} }

// WantedHere reports whether the claim, which has no volume, is to get one from this lower cluster.
func (w *World) WantedHere() bool {
	return w.Placement == PlacedHere || w.Placement == Unplaced && (w.ForPod || !ClassWaits(w.UpperClass))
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
