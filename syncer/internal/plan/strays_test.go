package plan_test

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
)

func TestDeletedStrayWaitsOnlyForClonesThatNeedIt(t *testing.T) {
	deleted := edits{stray(withClone, cloneRecorded, lowerDeleted)}
	stillNeeded := func(w *world) { w.Strays[0].Copies = w.Strays[0].Record.Copies }
	row{edits: edits{stillNeeded}, state: plan.Bound}.check(t, deleted, plan.Next)
	row{reads: lowerClaim, step: plan.RecordCopies, writes: "db-spare -record.copies.0.name -record.copies.0.namespace -record.copies.0.uid"}.
		check(t, deleted, plan.Next)
}
