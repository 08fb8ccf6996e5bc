package plan

import (
	"hash/crc32"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Memory is what this process has witnessed about one upper volume. A restart loses it, so it may save a request or
// call for more care, and is never proof.
type Memory struct {
	// Since is when the claim began to wait for this lower cluster, not counting earlier attempts, or when the volume
	// began to wait for its disk to be deleted.
	Since time.Time
	// Deleted is the latest objects that a watch showed being deleted.
	Deleted struct{ Claim, LowerClaim, Disk types.UID }
	// Refusals is never changed in place, so that worlds can share it.
	Refusals map[Step]Refusal
	// LastPatch is the checksum of the latest patch that this process has sent, or zero.
	LastPatch uint32
	// HandBacks counts the times that the claim was given back to the scheduler.
	HandBacks uint8

	SawPublished bool // Our upper volume was seen, so making one takes live reads.
	Failing      bool // The lower cluster's latest warning says that provisioning has failed.
	ForPod       bool // The host has passed a pod that uses the claim.
}

// Witness adds what a world shows.
func (m *Memory) Witness(w *World) { m.SawPublished = m.SawPublished || w.Record != nil }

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

// NotePatch adds the patch, if any, of a step that has succeeded.
func (m *Memory) NotePatch(patch string) { m.LastPatch = checksum(patch) }

// repeats reports whether a patch is the one that this process sent last, which somebody must have undone.
func (m *Memory) repeats(patch string) bool { return patch != "" && m.LastPatch == checksum(patch) }

// checksum is zero for no patch. A collision only costs reads.
func checksum(patch string) uint32 { return crc32.ChecksumIEEE([]byte(patch)) }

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
