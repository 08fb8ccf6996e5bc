package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Memory is what this process has witnessed about one upper volume. A restart loses it.
type Memory struct {
	// Since is when the claim began to wait for this lower cluster, not counting earlier attempts.
	Since time.Time
	// Deleted is the latest objects that a watch showed being deleted.
	Deleted struct{ Claim, LowerClaim, Disk types.UID }
	// Made is the lower claim that this process created, until the upper volume is seen to record it.
	Made types.UID
	// Refusals is never changed in place, so that worlds can share it.
	Refusals map[Step]Refusal
	// HandBacks counts the times that the claim was given back to the scheduler.
	HandBacks uint8

	SawUnbound   bool // The claim was seen without a volume.
	SawPublished bool // Our upper volume was seen.
	SawOrphaned  bool // The lower claim was seen without its upper volume, which has had no claim since.
	Withdrew     bool // We asked for the lower claim to be deleted.
	Failing      bool // The lower cluster's latest warning says that provisioning has failed.
	ForPod       bool // The host has passed a pod that uses the claim.
}

// Refusal is an answer that says a request is wrong, rather than unlucky.
type Refusal struct {
	// Patch is the refused change. Another change for the same purpose is tried at once.
	Patch   string
	Message string
	Since   time.Time
	// RetryAt is zero for a write that was accepted and changed nothing, which it is no use to repeat.
	RetryAt time.Time
}

// seenDeleted returns the objects that the upper volume refers to, and that a watch showed being deleted.
func (w *World) seenDeleted() (gone Objects) {
	if w.Record == nil {
		return 0
	}
	if w.Reserved() && w.Deleted.Claim == w.Volume.Spec.ClaimRef.UID {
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
