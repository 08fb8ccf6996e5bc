package plan

import (
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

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
	// ServerRuns is set if the syncer that has taken the claim runs, and reaches its lower cluster.
	ServerRuns bool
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

// Pod is what the pod that waits for a claim means for that claim. The zero value puts nothing in its way.
type Pod struct {
	// Wait says why the claim must not get a lower claim or a volume yet.
	Wait string
	// Failure says why the claim's placeholder has no disk made.
	Failure string
	// Stays is set if another claim of the pod has its disk or its source here, or that disk is being made.
	Stays bool
	// Siblings is set if the pod has other claims that another lower cluster may be serving.
	Siblings bool
}

// RestoredWithoutVolume reports whether the claim is a backup of the one that the occupant served. Velero leaves out a
// volume whose policy is Delete, and takes its name off the claim.
func (w *World) RestoredWithoutVolume(t Target) bool {
	restored := w.Volume == nil && w.Claim.Labels[record.LabelVeleroRestore] != "" && DataSourceOf(&w.Claim.Spec) == nil
	earlier := t.OccupantRecord
	sameName := earlier != nil && earlier.UpperClaim.ObjectName() == record.IDOf(w.Claim).ObjectName()
	return restored && sameName && earlier.Holders.NameAVolume()
}

// GivesNewDisk reports whether the step makes or publishes a lower claim that no pod has had, for a claim without a volume.
func (w *World) GivesNewDisk(d Decision) bool {
	publishes := d.Step.Creates(TheUpperVolume) && d.Step != PublishOffer && w.Lower != nil && w.Lower.Record.NeverHeld() && w.sameClaim()
	return publishes || d.Step.Creates(TheLowerClaim) && w.Volume == nil
}

// KeepsLowerName reports whether a lower claim that is made again in a namespace gets the name of the last one, which
// the same claim's pods know.
func (w *World) KeepsLowerName(namespace string) bool {
	return w.Record != nil && w.Record.LowerClaim.Namespace == namespace && w.Record.UpperClaimUID == w.Claim.UID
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

// turnLeft is how much longer the claim is another syncer's, at least. That one may have stopped, or lost its lower cluster. A turn
// lasts at least as long as the claim had waited before it, so the turns double, and a slow disk gets finished in one.
func (w *World) turnLeft() time.Duration {
	owner, since := record.ServerOf(w.Claim)
	if w.ownOrNobodys(owner) {
		return 0
	}
	if w.ServerRuns && w.Now.Before(since.Add(w.Waits.LongestTurn)) {
		return w.Waits.Turn // Its disk may be slow, and ours would be a second one.
	}
	return since.Add(max(w.Waits.Turn, since.Sub(w.Claim.CreationTimestamp.Time))).Sub(w.Now)
}

// claimAwaitsThisVolume reports whether the claim is an unbound one of a served class, which this volume is named after.
func (w *World) claimAwaitsThisVolume() bool {
	unbound := w.Claim != nil && w.Volume == nil && w.Claim.Spec.VolumeName == ""
	return unbound && record.VolumeNameOf(w.Claim) == w.Name && !record.Terminating(w.Claim) && w.Serves(w.Claim)
}

func (w *World) lowerAwaitsPod() bool {
	return w.Lower.Spec.VolumeName == "" && ClassWaits(w.LowerClass)
}

func (w *World) lowerAwaitsMatch() bool {
	return w.Lower.Spec.VolumeName == "" && w.Lower.Spec.Selector != nil && !w.LowerMatch
}
