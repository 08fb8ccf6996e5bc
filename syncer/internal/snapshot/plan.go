package snapshot

import (
	"cmp"
	"slices"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The reasons of the Events that only snapshots have.
const (
	reasonFailed   = "SnapshotFailed"
	reasonLost     = "SnapshotLost"
	reasonRetained = "SnapshotRetained"
)

// phase is where an upper content is in its life. It follows from the objects alone, and exactly one holds.
type phase uint8

const (
	anothers phase = iota // Another syncer handles it.
	unowned               // No syncer does.
	damaged
	unavailable
	wrongCluster
	released
	untaken // It asks for a new snapshot, for which nothing has been stored.
	taking  // It has no handle, and the lower driver has given none yet.
	missing // It has a handle that reaches nothing.
	idle    // It has a handle, and nothing needs it.
	serving

	phaseCount
)

var phases = [phaseCount]func(*world) plan.Decision{
	anothers:    func(*world) plan.Decision { return plan.Resting(plan.NotOurs) },
	unowned:     planUnowned,
	damaged:     func(w *world) plan.Decision { return plan.Damaged(w.damage) },
	unavailable: func(w *world) plan.Decision { return fail(w, "%v", w.unavailable) },
	wrongCluster: func(w *world) plan.Decision {
		return plan.Resting(plan.Lost).Warn(reasonLost,
			"content %s was served from another lower cluster: point %q at the right cluster or, if that is gone for good, retire it",
			w.upper.Name, w.Owner)
	},
	released: planRelease,
	untaken:  planUntaken,
	taking:   planTaking,
	missing:  planMissing,
	idle:     planIdle,
	serving:  planServing,
}

func phaseOf(w *world) phase {
	switch owner := w.owner(); {
	case owner == "":
		return unowned
	case owner != w.Owner:
		return anothers
	case w.damage != nil:
		return damaged
	case w.released() && w.nothingBelow():
		return released // Nothing was made below, so the lower cluster need not answer.
	case w.unavailable != nil:
		return unavailable
	case w.wrongLowerCluster():
		return wrongCluster
	case w.released():
		return released
	case w.unneeded() && len(w.restores) == 0:
		return idle
	case w.isHolder(), w.reaches() && !record.Terminating(w.lower) && (w.upper.handle() != "" || w.lower.cut()):
		return serving
	case w.upper.handle() != "":
		return missing
	case w.record == nil:
		return untaken
	}
	return taking
}

// next returns the next step. If the snapshot cannot be taken, the content shows why until that step succeeds.
func next(w *world) plan.Decision {
	d := phases[phaseOf(w)](w)
	instead, refused := w.UnlessRefused(d)
	if refused && d.Step == plan.TakeSnapshot {
		shown, _ := w.UnlessRefused(fail(w, "%s", instead.Notice.Message))
		shown.Notice = instead.Notice
		return shown.After(instead.Recheck)
	}
	return instead.After(w.needLasts)
}

// planUnowned does what every syncer would, so it does not matter which comes first. Only that one records an Event.
func planUnowned(w *world) (d plan.Decision) {
	switch {
	case w.released():
		d = letGo(w, plan.LetUnmarkedContentGo)
	case w.upper.Annotations[record.AnnRetiredBy] != "":
	case w.upper.handle() != "":
		d = fail(w, "no syncer has made the handle %.200q: use the status.snapshotHandle of an earlier content", w.upper.handle())
	case w.volume != nil:
		d = fail(w, "no syncer serves volume %s: use a snapshot class of its own driver", w.volume.Name)
	}
	if d.Step == plan.NoStep {
		d.Notice = plan.Notice{}
	}
	return d.In(plan.NotOurs)
}

// fail shows an error on a content that is not ready.
func fail(w *world, format string, args ...any) plan.Decision {
	if w.upper.Status.Ready {
		return plan.Resting(plan.Bound)
	}
	d := plan.Decision{}.Warn(reasonFailed, format, args...)
	status := plan.Edit(plan.ReportStatus, w.upper, func(c *content) { c.Status.Error = w.failure(d.Notice.Message) })
	status.Notice = d.Notice
	return status.In(plan.Failed)
}

func planUntaken(w *world) plan.Decision {
	stored, wait := w.volumeRecord, plan.Resting(plan.Pending)
	switch _, mapped := w.SnapshotClasses[w.upper.Spec.Class]; {
	case !mapped:
		return fail(w, "%q has no lower class for snapshot class %q: use another, or add it to the host's Options.SnapshotClasses", w.Owner,
			w.upper.Spec.Class)
	case w.volume == nil || stored == nil || w.volume.Spec.ClaimRef == nil ||
		w.volume.Spec.ClaimRef.Namespace != w.upper.Spec.Ref.Namespace:
		return fail(w, "%q serves no volume %s in namespace %s: take a new snapshot of a served claim", w.Owner, w.upper.Spec.Source.Volume,
			w.upper.Spec.Ref.Namespace)
	case record.OtherCluster(stored.LowerCluster, w.lowerCluster):
		return wait // The volume's own reconcile reports the wrong cluster.
	case w.volume.Annotations[record.AnnLost] != "":
		return fail(w, "volume %s has lost its disk: see the Events of its claim", w.volume.Name)
	case stored.LowerVolume.Name == "":
		return wait.Tell(plan.ReasonWaiting,
			"waiting for volume %s to get its disk, which is made once a pod uses its claim", w.volume.Name)
	case stored.Offered:
		return wait.Tell(plan.ReasonWaiting,
			"waiting for volume %s to take the offer of its lower claim: see the Events of its claim", w.volume.Name)
	case record.Terminating(w.upper):
		return wait
	case !slices.Contains(w.upper.Finalizers, boundProtection):
		return wait // The snapshot controller is about to add it, with a patch that would drop ours.
	}
	return mark(w, newRecord(w))
}

func planTaking(w *world) plan.Decision {
	take := w.record.Take
	class, mapped := w.SnapshotClasses[w.upper.Spec.Class]
	switch {
	case take.Content != w.upper.UID:
		return fail(w, "this content is a copy of one whose lower snapshot %s/%s is gone: for the present data, take a new snapshot",
			take.Namespace, take.Snapshot)
	case w.source == nil && w.own == nil:
		return fail(w,
			"lower claim %s/%s is gone, or does not have the volume's disk: see the Events of the claim", take.Namespace, take.Claim)
	case w.source == nil && w.made(w.own) && w.ownContent == nil && !record.Terminating(w.own):
		// It would be taken of whichever claim gets that name next, and would keep that from being deleted.
		return plan.Decision{Step: plan.DeleteLowerSnapshot, Object: w.own, State: plan.Pending}
	case w.own == nil && !mapped:
		return planUntaken(w)
	case w.own == nil:
		snapshot := newLowerSnapshot(w, class)
		snapshot.Spec.Source.Claim = take.Claim
		return plan.Decision{Step: plan.TakeSnapshot, Object: snapshot, State: plan.Pending}
	case !w.made(w.own):
		return fail(w, "lower snapshot %s exists and is not owned by %q: take a new snapshot", w.ownName(), w.Owner)
	case w.lower != nil && w.lower.Spec.Source.Volume != take.Disk:
		return fail(w, "lower claim %s/%s had another disk when the snapshot was taken: take a new snapshot", take.Namespace, take.Claim)
	case w.lower != nil && record.Terminating(w.lower) && !record.Terminating(w.own):
		return fail(w, "lower content %s was deleted before the snapshot was ready: take a new snapshot", w.lower.Name)
	case w.lower != nil && lasting(w.lower.Status.Error):
		return fail(w, "lower content %s: %s", w.lower.Name, w.lower.Status.Error.Message)
	case lasting(w.own.Status.Error):
		return fail(w, "lower snapshot %s: %s", w.ownName(), w.own.Status.Error.Message)
	}
	return plan.Resting(plan.Pending)
}

// planIdle takes down what was made for a content that nothing needs, so that it stands in nobody's way. It is all made again
// should a snapshot or a claim come.
func planIdle(w *world) plan.Decision {
	if !w.reaches() {
		return planIdleWithoutData(w)
	}
	if w.record == nil {
		return mark(w, newRecord(w)) // It is new to us, or the snapshot controller has put back the annotations from before.
	}
	return cmp.Or(report(w), takeDown(w), plan.Resting(plan.Bound))
}

// planIdleWithoutData records no Event of the loss, because the data has probably gone with another content.
func planIdleWithoutData(w *world) plan.Decision {
	loss := planMissing(w).In(plan.NotOurs)
	loss.Notice = plan.Notice{}
	if w.record == nil {
		return loss // Nothing was made below.
	}
	return cmp.Or(takeDown(w), loss)
}

// planMissing takes readiness away, and gives it back should the lower content turn up.
func planMissing(w *world) plan.Decision {
	d := plan.Decision{}.Warn(reasonLost, "the lower cluster of %q has no snapshot of ours with the handle %.200q: "+
		"restore lower content %s with its labels and annotations, "+
		"or find the data by the driver and handle in this content's annotation "+record.AnnRecord,
		w.Owner, w.upper.handle(), record.ParseHandle(w.upper.handle()).LowerContent)
	status := plan.Edit(plan.ReportLoss, w.upper, func(c *content) { c.Status.Ready, c.Status.Error = false, w.failure(d.Notice.Message) })
	status.Notice = d.Notice
	return status.In(plan.Lost)
}
