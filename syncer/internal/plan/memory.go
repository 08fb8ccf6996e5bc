package plan

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Memory is what this process has witnessed about one upper volume. A restart loses it, so it may save a request or
// call for more care, and is never proof.
type Memory struct {
	// ClaimName leads to the upper claim while neither a volume nor a lower claim does.
	ClaimName cache.ObjectName
	// Since is when the claim began to wait for this lower cluster or to fail there, not counting earlier attempts, or when
	// the volume began to wait for its disk to be deleted.
	Since time.Time
	// Deleted is the latest objects that a watch showed being deleted.
	Deleted struct{ Claim, LowerClaim, Disk types.UID }
	// HandBacks counts the times that the claim was given back to the scheduler.
	HandBacks    uint8
	SawPublished bool // Our upper volume was seen, so making one takes live reads.
	Failing      bool // The lower cluster's latest warning says that provisioning has failed.
	SawFailure   bool // In the last world provisioning or the placeholder failed, or the selected node was missing.
	ForPod       bool // The host has passed a pod that uses the claim.
}

// Witness adds what a world shows.
func (m *Memory) Witness(w *World) {
	m.SawPublished, m.ForPod, m.Since = m.SawPublished || w.Record != nil, w.ForPod, time.Time{}
	lowerClaimGone := w.Lower == nil && w.Volume != nil
	diskBeingDeleted := w.Disk != nil && !record.Retained(w.Disk)
	if w.ClaimWaits() || w.diskOverdue() || lowerClaimGone && (w.Claim != nil || diskBeingDeleted) {
		m.Since = w.waitBegan()
	}
	m.SawFailure = w.showsFailure()
}

func (w *World) showsFailure() bool {
	return w.Failing || w.Pod.Failure != "" || w.Placement == PlacedOnMissingNode
}

// waitBegan starts the wait anew when a failure begins. A claim may have waited minutes for an autoscaler's node, on which
// provisioning then fails for a moment because the driver has not registered yet. That must not send the claim away.
func (w *World) waitBegan() time.Time {
	if w.showsFailure() && !w.SawFailure {
		return w.Now
	}
	return w.Since
}

// NoteHandBack adds that the claim has gone back to the scheduler.
func (m *Memory) NoteHandBack() {
	m.HandBacks, m.Since = min(m.HandBacks, math.MaxUint8-1)+1, time.Time{}
}

// NoteDone adds a step that has succeeded.
func (m *Memory) NoteDone(step Step) {
	switch {
	case step.Creates(TheLowerClaim):
		m.Failing = false
	case step == HandBack:
		m.NoteHandBack()
	}
}

// ClaimWaits reports whether the claim is not Bound, and waits for this syncer.
func (w *World) ClaimWaits() bool {
	if w.Claim == nil || w.Claim.Status.Phase == corev1.ClaimBound {
		return false
	}
	if w.Record != nil {
		return w.InUse()
	}
	return w.WantedHere() || w.Lower != nil || w.Placement == PlacedOnMissingNode
}

// diskOverdue reports whether a claim that has its upper volume and a pod still lacks its disk.
func (w *World) diskOverdue() bool {
	diskless := w.Record != nil && w.InUse() && w.Lower != nil && w.Lower.Spec.VolumeName == ""
	return diskless && (w.ForPod || SelectedNode(w.Claim) != "" || SelectedNode(w.Lower.PersistentVolumeClaim) != "")
}

// WorthRemembering reports whether a volume that is not ours has to be followed all the same.
func (w *World) WorthRemembering() bool {
	// A claim that the cache still shows as unbound must not be taken for one that never had a volume.
	looksNew := w.Claim != nil && w.Claim.Spec.VolumeName == "" && record.VolumeNameOf(w.Claim) == w.Name
	return len(w.Offers) > 0 || w.SawPublished && looksNew
}

// SeenDeleted returns the objects that the upper volume refers to, and that a watch showed being deleted.
func (w *World) SeenDeleted() (gone Objects) {
	if w.Record == nil {
		return 0
	}
	if w.reserved() && w.Deleted.Claim == w.Volume.Spec.ClaimRef.UID {
		gone |= TheUpperClaim
	}
	if w.Lower == nil && w.Deleted.LowerClaim != "" && w.Deleted.LowerClaim == w.Record.LowerClaim.UID {
		gone |= TheLowerClaim
	}
	if w.Disk == nil && w.Deleted.Disk != "" && w.Deleted.Disk == w.Record.LowerVolume.UID {
		gone |= TheLowerVolume
	}
	return gone
}

// timeLeft is the time until the present wait has lasted for so long.
func (w *World) timeLeft(wait time.Duration) time.Duration { return w.waitBegan().Add(wait).Sub(w.Now) }

// waiting says why a claim waits, once it has waited for longer than is usual.
func waiting(w *World, format string, args ...any) Decision {
	if left := w.timeLeft(w.Waits.Usual); left > 0 {
		return Resting(Pending).After(left)
	}
	return Resting(Pending).After(w.Waits.Poll).Tell(ReasonWaiting, format, args...)
}
