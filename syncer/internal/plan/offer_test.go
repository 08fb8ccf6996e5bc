package plan_test

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func TestDiskOfAnOfferedClaimIsNotOursUntilTheClaimIsMarked(t *testing.T) {
	halfTaken := edits{upperRetain, upperRecord(func(r *record.UpperVolume) { r.Offered = true })}
	const marksLost = "pvc-uc lost=lower claim ns/db was deleted, and its disk was not kept"
	for _, r := range []row{
		{name: "deleted with its disk", edits: edits{noLower}, reads: below, step: plan.RecordDiskFate, writes: marksLost, reason: plan.ReasonLost},
		{name: "deleted, and its disk retained", edits: edits{lowerRetain, noLower}, reads: below, step: plan.RecordDiskFate, writes: marksLost, reason: plan.ReasonLost},
		{name: "marked", edits: edits{ourRetain}, step: plan.UpdateUpperVolume, writes: "pvc-uc -record.offered"},
	} {
		t.Run(r.name, func(t *testing.T) { r.check(t, halfTaken, plan.Next) })
	}
}
