package plan_test

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// offerIsCloned makes the offered claim an orphan of ours, from which a clone has yet to be filled.
func offerIsCloned(w *world) {
	offer := &w.Offers[0]
	offer.Record = &record.LowerClaim{Holders: record.Holders{{Cluster: "upper"}}, Copies: []record.ClaimID{{Namespace: "ns", Name: "clone", UID: "cc"}}}
	offer.Record.Mark(&offer.Claim.ObjectMeta, w.Owner)
	offer.Claim.Annotations[record.AnnUpperVolume] = "pvc-earlier"
}

func TestOfferWaitsForAnUnfilledClone(t *testing.T) {
	t.Run("before the first write", func(t *testing.T) {
		row{edits: edits{fresh, offered, offerIsCloned}, state: plan.Pending, reason: plan.ReasonOfferRefused}.check(t, nil, plan.Next)
	})
	t.Run("between the two writes", func(t *testing.T) {
		if phase := plan.PhaseOf(build(edits{offerRecorded, offerIsCloned})); phase != plan.LowerUnmarked {
			t.Errorf("the phase is %d, want %d", phase, plan.LowerUnmarked)
		}
	})
}

func TestDiskOfAnOfferedClaimIsNotOursUntilTheClaimIsMarked(t *testing.T) {
	halfTaken := edits{upperRetain, upperRecord(func(r *record.UpperVolume) { r.Offered = true })}
	const marksLost = "pvc-uc lost=lower claim ns/db was deleted, and its disk was not kept record.lostInUse=true"
	for _, r := range []row{
		{name: "deleted with its disk", edits: edits{noLower}, reads: below, step: plan.RecordDiskFate, writes: marksLost, reason: plan.ReasonLost},
		{name: "deleted, and its disk retained", edits: edits{lowerRetain, noLower}, reads: below, step: plan.RecordDiskFate, writes: marksLost, reason: plan.ReasonLost},
		{name: "marked", edits: edits{ourRetain}, step: plan.UpdateUpperVolume, writes: "pvc-uc -record.offered"},
	} {
		t.Run(r.name, func(t *testing.T) { r.check(t, halfTaken, plan.Next) })
	}
}
