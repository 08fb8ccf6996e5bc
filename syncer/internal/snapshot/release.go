package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planRelease takes down what was made for a deleted content: its lower snapshot, its alias, and then either the data
// or only its own name among the holders.
func planRelease(w *world) decision {
	switch {
	case w.record == nil && w.upper.Labels[record.LabelOwner] == "":
		return letGo(w, letUnmarkedGo) // Nothing is made below before the marks are stored.
	case w.record == nil:
		return mark(w, newRecord(w)).in(Releasing) // The snapshot controller has put back the annotations from before.
	}
	if d := keepSafe(w); d.step != noStep {
		return d.in(Releasing)
	}
	if w.destroys() && w.awaited {
		return decision{state: Releasing}
	}
	var leaving *volumeSnapshot
	if w.ownIsDisposable() {
		leaving = w.own
	} else if w.firstLeaves() {
		leaving = w.first
	}
	switch {
	case len(w.restores) > 0 && (w.holds() || leaving != nil):
		return awaitRestores(w)
	case w.lastTraceIsBelow() && w.holds():
		return leave(w)
	case w.lastTraceIsBelow():
		return letGo(w, letUpperGo)
	case leaving != nil && record.Terminating(leaving):
		return decision{state: Releasing}
	case leaving != nil:
		return decision{step: deleteLowerSnapshot, snapshot: leaving, state: Releasing}
	case w.alias != nil:
		return removeAlias(w).in(Releasing)
	case w.destroys():
		return destroyData(w)
	case w.holds():
		return leave(w)
	}
	return letGo(w, letUpperGo)
}

// lastTraceIsBelow reports whether somebody has deleted the lower content of data that stays. Then only a lower snapshot
// keeps that content from going, or only the alias names the data. So they stay, and are reported as an orphan.
func (w *world) lastTraceIsBelow() bool {
	return w.lower == nil && w.alias != nil || w.reaches() && record.Terminating(w.lower) && w.lower.Spec.Policy == policyRetain && !w.destroys()
}

// ownIsDisposable reports whether deleting own can destroy only what this content asked for and never got.
func (w *world) ownIsDisposable() bool {
	if !w.made(w.own) {
		return false
	}
	return w.ownContent == nil || w.ownIsAliased() || w.ownHasData() ||
		w.upper.handle() == "" && w.record.Take.Content == w.upper.UID && w.ownContent.Labels[record.LabelDiskOwner] == ""
}

// firstLeaves reports whether the lower snapshot that took the data goes too. It may have been an earlier holder's.
func (w *world) firstLeaves() bool {
	return w.first != nil && (w.destroys() || w.first.Annotations[record.AnnUpperContent] == w.upperRef())
}

func (w *world) unwanted() bool { return w.asked() && w.upper.Spec.Policy == policyDelete }

// destroys reports whether there is proof that the data is unwanted: its only holder is deleted, and both sides say Delete.
func (w *world) destroys() bool {
	return w.holds() && len(w.holders()) == 1 && !w.holders()[0].Keeps && w.unwanted() &&
		(w.lower.Spec.Policy == policyDelete || w.lower.Labels[record.LabelFormerPolicy] == string(policyDelete))
}

// keepSafe makes sure that deleting a lower snapshot takes no data with it, whoever the data is for.
func keepSafe(w *world) decision {
	switch {
	case w.alias != nil && w.alias.Spec.Policy != policyRetain:
		return retainAlias(w)
	case w.reaches() && w.lowerRecord == nil && w.upper.handle() == "" && w.record.Take.Content == w.upper.UID && w.unwanted() && w.lower.Spec.Policy == policyDelete:
		return decision{} // Nobody was given its handle, and it goes with its lower snapshot.
	case w.reaches() && (w.lowerRecord == nil && w.record.Take.Content == w.upper.UID || w.overwritten()):
		return hold(w) // It was deleted while its snapshot was being taken, or the holders are in doubt.
	case w.reaches() && w.lowerRecord == nil, w.reaches() && w.made(w.first), w.holds() && !w.destroys():
		return retain(w, w.holders())
	}
	return decision{}
}

func destroyData(w *world) decision {
	if record.Terminating(w.lower) && w.lower.Spec.Policy == policyDelete {
		if message := w.lower.Status.Error.Message; message != "" {
			return decision{state: Releasing}.say(corev1.EventTypeWarning, reasonFailed, "lower content %s is not deleted yet: %s", w.lower.Name, message)
		}
		return decision{state: Releasing}
	}
	// The lower driver acts only on a content with this annotation, which is missing if its snapshot was removed by force.
	if d := patch(undoRetain, w.lower, func(c *content) { c.Spec.Policy, c.Annotations[annBeingDeleted] = policyDelete, "yes" }); d.step != noStep {
		return d.in(Releasing)
	}
	return decision{step: destroy, content: w.lower, state: Releasing}
}

// leave takes the content off the holders. If its policy is Retain, those that stay can no longer destroy the data.
func leave(w *world) decision {
	others := slices.DeleteFunc(slices.Clone(w.holders()), w.sameName)
	for i := range others {
		others[i].Keeps = others[i].Keeps || w.upper.Spec.Policy != policyDelete
	}
	d := retain(w, others)
	if d.step = removeHolder; len(others) == 0 && !record.Terminating(w.lower) {
		d = d.say(corev1.EventTypeNormal, reasonRetained, "lower content %s keeps the data: to use or delete it, create a content with the handle %s", w.lower.Name, w.handleOf(w.lower))
	}
	return d.in(Releasing)
}

func letGo(w *world, do step) decision {
	return patch(do, w.upper, func(c *content) {
		record.SetFinalizer(&c.ObjectMeta, record.ContentFinalizer, false)
		record.SetFinalizer(&c.ObjectMeta, boundProtection, false)
	}).in(Releasing)
}
