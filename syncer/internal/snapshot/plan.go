package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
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
	serving

	phaseCount
)

var phases = [phaseCount]func(*world) decision{
	anothers: func(*world) decision { return decision{} },
	unowned:  planUnowned,
	damaged: func(w *world) decision {
		return decision{state: Lost}.say(corev1.EventTypeWarning, plan.ReasonDamagedRecord, "%v: nothing is changed until it is restored, or a release that can read it runs", w.damage)
	},
	unavailable: func(w *world) decision { return fail(w, "%v", w.unavailable) },
	wrongCluster: func(w *world) decision {
		return decision{state: Lost}.say(corev1.EventTypeWarning, reasonLost,
			"content %s was served from another lower cluster: point %q at the right cluster or, if that is gone for good, retire it", w.upper.Name, w.Owner)
	},
	released: planRelease,
	untaken:  planUntaken,
	taking:   planTaking,
	missing:  planMissing,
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
	case w.released() && w.record == nil && w.upper.Labels[record.LabelOwner] == "":
		return released // Nothing was made below, so the lower cluster need not answer.
	case w.unavailable != nil:
		return unavailable
	case w.wrongLowerCluster():
		return wrongCluster
	case w.released():
		return released
	case w.holds(), w.reaches() && !record.Terminating(w.lower) && (w.upper.handle() != "" || w.lower.cut()):
		return serving
	case w.upper.handle() != "":
		return missing
	case w.record == nil:
		return untaken
	}
	return taking
}

func next(w *world) decision { return phases[phaseOf(w)](w) }

// planUnowned does what every syncer would, so it does not matter which comes first.
func planUnowned(w *world) decision {
	switch {
	case w.released():
		return letGo(w, letUnmarkedGo).in(NotOurs)
	case w.upper.Annotations[record.AnnRetiredBy] != "":
		return decision{}
	case w.upper.handle() != "":
		return fail(w, "no syncer has made the handle %.200q: use the status.snapshotHandle of an earlier content", w.upper.handle()).in(NotOurs)
	case w.volume != nil:
		return fail(w, "no syncer serves volume %s: use a snapshot class of its own driver", w.volume.Name).in(NotOurs)
	}
	return decision{}
}

// fail shows an error on a content that is not ready.
func fail(w *world, format string, args ...any) decision {
	if w.upper.Status.Ready {
		return decision{state: Ready}
	}
	d := decision{}.say(corev1.EventTypeWarning, reasonFailed, format, args...)
	status := patch(reportStatus, w.upper, func(c *content) { c.Status.Error = w.failure(d.notice.Message) })
	status.notice = d.notice
	return status.in(Failed)
}

func planUntaken(w *world) decision {
	stored, wait := w.volumeRecord, decision{state: Pending}
	switch _, mapped := w.Classes[w.upper.Spec.Class]; {
	case !mapped:
		return fail(w, "%q has no lower class for snapshot class %q: use another, or add it to the host's Options.SnapshotClasses", w.Owner, w.upper.Spec.Class)
	case w.volume == nil || stored == nil || w.volume.Spec.ClaimRef == nil || w.volume.Spec.ClaimRef.Namespace != w.upper.Spec.Ref.Namespace:
		return fail(w, "%q serves no volume %s in namespace %s: take a new snapshot of a served claim", w.Owner, w.upper.Spec.Source.Volume, w.upper.Spec.Ref.Namespace)
	case record.OtherCluster(stored.LowerCluster, w.lowerCluster):
		return wait // The volume's own reconcile reports the wrong cluster.
	case w.volume.Annotations[record.AnnLost] != "":
		return fail(w, "volume %s has lost its disk: see the Events of its claim", w.volume.Name)
	case stored.LowerVolume.Name == "":
		return wait.say(corev1.EventTypeNormal, plan.ReasonWaiting, "waiting for volume %s to get its disk, which is made once a pod uses its claim", w.volume.Name)
	case stored.Offered:
		return wait.say(corev1.EventTypeNormal, plan.ReasonWaiting, "waiting for volume %s to take the offer of its lower claim: see the Events of its claim", w.volume.Name)
	case record.Terminating(w.upper):
		return wait
	case !slices.Contains(w.upper.Finalizers, boundProtection):
		return wait // The snapshot controller is about to add it, with a patch that would drop ours.
	}
	return mark(w, newRecord(w))
}

// newRecord is for a content that has none. Unless the content has a handle, it says how to take the snapshot.
func newRecord(w *world) record.UpperContent {
	stored := w.volumeRecord
	if stored == nil {
		return record.UpperContent{LowerNamespace: w.MapNamespace(w.upper.Spec.Ref.Namespace)}
	}
	intent := *w
	intent.record = &record.UpperContent{LowerNamespace: stored.LowerClaim.Namespace}
	intent.record.Take = record.Take{
		Content: w.upper.UID, Namespace: stored.LowerClaim.Namespace, Snapshot: intent.ownName().Name, Claim: stored.LowerClaim.Name, Disk: stored.LowerVolume.Handle,
	}
	return *intent.record
}

// mark stores what is about to be made below, and holds the content until that is gone again.
func mark(w *world, stored record.UpperContent) decision {
	stored.UID, stored.LowerCluster = w.upper.UID, w.lowerCluster
	if w.reaches() {
		stored.Driver, stored.Handle = w.lower.Spec.Driver, w.lower.handle()
	}
	return patch(markUpper, w.upper, func(c *content) {
		stored.Mark(&c.ObjectMeta, w.Owner)
		if !record.Terminating(c) {
			record.SetFinalizer(&c.ObjectMeta, record.ContentFinalizer, true)
		}
	}).in(Pending)
}

func planTaking(w *world) decision {
	take := w.record.Take
	class, mapped := w.Classes[w.upper.Spec.Class]
	switch {
	case take.Content != w.upper.UID:
		return fail(w, "this content is a copy of one whose lower snapshot %s/%s is gone: for the present data, take a new snapshot", take.Namespace, take.Snapshot)
	case w.sourceGone && w.own == nil:
		return fail(w, "lower claim %s/%s is gone, or does not have the volume's disk: see the Events of the claim", take.Namespace, take.Claim)
	case w.sourceGone && w.made(w.own) && w.ownContent == nil && !record.Terminating(w.own):
		// It would be taken of whichever claim gets that name next, and would keep that from being deleted.
		return decision{step: deleteLowerSnapshot, snapshot: w.own, state: Pending}
	case w.own == nil && !mapped:
		return planUntaken(w)
	case w.own == nil:
		snapshot := newLowerSnapshot(w, class)
		snapshot.Spec.Source.Claim = take.Claim
		return decision{step: takeSnapshot, snapshot: snapshot, state: Pending}
	case !w.made(w.own):
		return fail(w, "lower snapshot %s exists and is not owned by %q: take a new snapshot", w.ownName(), w.Owner)
	case w.lower != nil && w.lower.Spec.Source.Volume != take.Disk:
		return fail(w, "lower claim %s/%s had another disk when the snapshot was taken: take a new snapshot", take.Namespace, take.Claim)
	case w.lower != nil && lasting(w.lower.Status.Error):
		return fail(w, "lower content %s: %s", w.lower.Name, w.lower.Status.Error.Message)
	case lasting(w.own.Status.Error):
		return fail(w, "lower snapshot %s: %s", w.ownName(), w.own.Status.Error.Message)
	}
	return decision{state: Pending}
}

// lasting reports whether there is an error other than a conflict, which the snapshot controller retries at once.
func lasting(f failure) bool {
	return f.Message != "" && !strings.Contains(f.Message, "the object has been modified")
}

func newLowerSnapshot(w *world, class string) *volumeSnapshot {
	name := w.ownName()
	snapshot := &volumeSnapshot{
		TypeMeta: metav1.TypeMeta{APIVersion: snapshotResource.GroupVersion().String(), Kind: "VolumeSnapshot"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: name.Namespace, Name: name.Name,
			Labels: map[string]string{record.LabelOwner: w.Owner}, Annotations: map[string]string{record.AnnUpperContent: w.upperRef()},
		},
	}
	snapshot.Spec.Class = class
	return snapshot
}

// planMissing takes readiness away, and gives it back should the lower content turn up.
func planMissing(w *world) decision {
	d := decision{}.say(corev1.EventTypeWarning, reasonLost, "the lower cluster of %q has no snapshot of ours with the handle %.200q: restore lower content %s with its labels and annotations, "+
		"or find the data by the driver and handle in this content's annotation "+record.AnnRecord,
		w.Owner, w.upper.handle(), record.ParseHandle(w.upper.handle()).LowerContent)
	status := patch(reportLoss, w.upper, func(c *content) { c.Status.Ready, c.Status.Error = false, w.failure(d.notice.Message) })
	status.notice = d.notice
	return status.in(Lost)
}
