package snapshot

import (
	"slices"
	"time"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// planRelease lets a deleted content go, once all that was made for it has gone.
func planRelease(w *world) plan.Decision {
	switch {
	case w.nothingBelow():
		return letGo(w, plan.LetUnmarkedContentGo)
	case w.record == nil:
		// We see it for the first time, or the snapshot controller has put back the annotations from before.
		return mark(w, newRecord(w)).In(plan.Releasing)
	}
	if d := takeDown(w); d != (plan.Decision{}) {
		return d
	}
	return letGo(w, plan.LetContentGo)
}

// nothingBelow reports whether a deleted content has no effect below. Nothing is made there before the marks are stored.
func (w *world) nothingBelow() bool {
	asksToDestroy := w.upper.handle() != "" && w.upper.unwanted()
	return w.record == nil && w.upper.Labels[record.LabelOwner] == "" && !asksToDestroy
}

// takeDown removes a content's lower snapshot, its alias, and then either the data or only its own name among the holders.
// It returns the zero Decision once that is done.
func takeDown(w *world) plan.Decision {
	if d := keepSafe(w); d.Step != plan.NoStep {
		return d.In(plan.Releasing)
	}
	var leaving *volumeSnapshot
	if w.ownIsDisposable() {
		leaving = w.own
	} else if w.firstLeaves() && w.alias == nil { // The data may go with it, and an alias would then seem to be its last trace.
		leaving = w.first
	}
	switch wait := plan.Resting(plan.Releasing); {
	case w.destroys() && w.watchIsBehind:
		// Only the watch shows a content that is no holder yet. If it has stalled, and a live read has shown us this deletion, it may
		// lack a content that was created with the handle before that, and whose snapshot would lose its data.
		return wait.After(time.Second)
	case w.destroys() && w.awaited != "":
		return wait.Tell(plan.ReasonWaiting, "the data is deleted once content %s no longer needs it: "+
			"that is when its restore is filled, or an hour after it was made if no snapshot or claim comes", w.awaited)
	case len(w.restores) > 0 && (w.isHolder() || w.destroys() || w.ownIsDisposable() || w.firstLeaves()):
		return awaitRestores(w)
	case w.lastTraceIsBelow(): // Every lower object stays.
	case leaving != nil && record.Terminating(leaving):
		return wait
	case leaving != nil:
		return plan.Decision{Step: plan.DeleteLowerSnapshot, Object: leaving, State: plan.Releasing}
	case w.alias != nil:
		return removeAlias(w).In(plan.Releasing)
	case w.destroys():
		return destroyData(w)
	}
	if w.isHolder() {
		return leave(w)
	}
	return plan.Decision{}
}

// lastTraceIsBelow reports whether somebody has deleted the lower content of data that stays. Then only a lower snapshot
// keeps that content from going, or only the alias names the data. So they stay, and are reported as an orphan.
func (w *world) lastTraceIsBelow() bool {
	return w.lower == nil && w.alias != nil || w.reaches() && w.deletedUnderRetain()
}

// ownIsDisposable reports whether deleting own can destroy only what this content asked for and never got.
func (w *world) ownIsDisposable() bool {
	if !w.made(w.own) {
		return false
	}
	return w.ownContent == nil || w.ownIsAliased() || w.ownHasData() ||
		w.upper.handle() == "" && w.record.Take.Content == w.upper.UID && w.ownContent.Labels[record.LabelDiskOwner] == ""
}

// keepSafe makes sure that deleting a lower snapshot takes no data with it, whoever the data is for.
func keepSafe(w *world) plan.Decision {
	if d := retainAlias(w); d.Step != plan.NoStep || !w.reaches() {
		return d
	}
	beingTaken := w.lowerRecord == nil && w.record.Take.Content == w.upper.UID
	switch {
	case beingTaken && w.upper.handle() == "" && w.upper.unwanted() && w.lower.Spec.Policy == policyDelete:
		return plan.Decision{} // Nobody was given its handle, and it goes with its lower snapshot.
	case beingTaken, w.overwritten():
		return addHolder(w)
	case w.lowerRecord == nil, w.made(w.first), w.isHolder() && !w.destroys():
		return retain(w, w.holders())
	}
	return plan.Decision{}
}

func destroyData(w *world) plan.Decision {
	if w.lower.unwanted() {
		if message := w.lower.Status.Error.Message; message != "" {
			return plan.Resting(plan.Releasing).Warn(reasonFailed, "lower content %s is not deleted yet: %s", w.lower.Name, message)
		}
		return plan.Resting(plan.Releasing)
	}
	// The lower driver acts only on a content with this annotation, which is missing if its snapshot was removed by force.
	undoRetain := func(c *content) { c.Spec.Policy, c.Annotations[annBeingDeleted] = policyDelete, "yes" }
	if d := plan.Edit(plan.RestoreContentPolicy, w.lower, undoRetain); d.Step != plan.NoStep {
		return d.In(plan.Releasing)
	}
	return plan.Decision{Step: plan.DestroyContent, Object: w.lower, State: plan.Releasing}
}

// leave takes the content off the holders.
func leave(w *world) plan.Decision {
	others := slices.DeleteFunc(slices.Clone(w.holders()), w.sameName)
	d := retain(w, others)
	if d.Step = plan.RemoveContentHolder; len(others) == 0 && record.Terminating(w.upper) && !record.Terminating(w.lower) {
		d = d.Tell(reasonRetained,
			"lower content %s keeps the data: to use or delete it, create a content with the handle %s", w.lower.Name, w.lowerHandle())
	}
	return d.In(plan.Releasing)
}

// awaitRestores takes the place of a release. It keeps a lower snapshot for the restores to be filled from.
func awaitRestores(w *world) plan.Decision {
	if w.isHolder() {
		if d := reach(w); d != (plan.Decision{}) {
			return d.In(plan.Releasing)
		}
	}
	return plan.Resting(plan.Releasing).Tell(plan.ReasonWaiting,
		"lower snapshot %s stays until lower claim %s is restored from it: see the Events of its upper claim, "+
			"or bind a new one to its volume. Deleting its upper claim and volume gives up the data", w.ownName(), w.restores[0])
}
