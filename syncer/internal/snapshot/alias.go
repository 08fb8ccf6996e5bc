package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// reach gives a content that is bound to a snapshot its own lower snapshot, if it has none or somebody has deleted it.
func reach(w *world) decision {
	warn := func(reason, format string, args ...any) decision {
		return decision{}.say(corev1.EventTypeWarning, reason, format, args...)
	}
	name := w.ownName()
	switch {
	case record.Terminating(w.lower):
		return warn(plan.ReasonDeletedBelow, "lower content %s is being deleted: restore this snapshot to a claim now, and take a new one of that", w.lower.Name)
	case w.own != nil && (!w.made(w.own) || w.ownContent != nil && !w.ownHasData()):
		return warn(plan.ReasonNameTaken, "lower snapshot %s is not the one that %q made: to restore, create a content of another name with this one's handle", name, w.Owner)
	case w.user == nil, record.Terminating(w.user) && len(w.restores) == 0, !w.ServeNamespace(w.user.Namespace):
		return decision{}
	case w.own != nil && record.Terminating(w.own):
		return warn(plan.ReasonDeletedBelow, "lower snapshot %s is being deleted: its data is kept, and it is made again once it has gone. A lower claim that has yet to be filled from it prevents that: stop its pod and delete that lower claim, which is made again", name)
	case w.own != nil && (w.ownContent != nil || w.own.Spec.Source.Content != name.Name):
		return decision{} // Otherwise its alias has gone, and it binds to the next.
	case w.alias != nil && (record.Terminating(w.alias) || w.alias.Spec.Ref.UID != ""):
		return removeAlias(w) // Its snapshot has gone, and no other can be bound to it.
	case w.lowerScope != "" && w.lowerScope != name.Namespace:
		return warn(plan.ReasonUnservable, "namespace %s is mapped to %s, but the lower informers watch only %s: correct the host's namespace mapping", w.user.Namespace, name.Namespace, w.lowerScope)
	case w.namespaceMissing && w.DisableNamespaceCreation:
		return warn(plan.ReasonUnservable, "lower namespace %s does not exist: create it", name.Namespace)
	case w.namespaceMissing:
		return decision{step: createNamespace}
	case w.alias != nil:
		snapshot := newLowerSnapshot(w, w.lower.Spec.Class)
		snapshot.Spec.Source.Content = w.alias.Name
		return decision{step: bindAlias, snapshot: snapshot}
	}
	alias := &content{
		TypeMeta:   metav1.TypeMeta{APIVersion: contentResource.GroupVersion().String(), Kind: "VolumeSnapshotContent"},
		ObjectMeta: metav1.ObjectMeta{Name: name.Name, Annotations: map[string]string{record.AnnUpperContent: w.upperRef()}},
		Spec:       w.lower.Spec,
	}
	alias.Spec.Ref, alias.Spec.Policy = corev1.ObjectReference{Namespace: name.Namespace, Name: name.Name}, policyRetain
	alias.Spec.Source.Volume, alias.Spec.Source.Snapshot = "", w.lower.handle()
	return decision{step: createAlias, content: alias}
}

func retainAlias(w *world) decision {
	if w.alias == nil || w.alias.Spec.Policy == policyRetain {
		return decision{}
	}
	return patch(secure, w.alias, func(c *content) { c.Spec.Policy = policyRetain })
}

// removeAlias takes an alias whose lower snapshot has gone, and which says Retain.
func removeAlias(w *world) decision {
	// The sidecar lets a bound content go only with this annotation, which a snapshot that was never ready may not leave.
	if w.alias.Spec.Ref.UID != "" {
		if d := patch(abandonAlias, w.alias, func(c *content) { c.Annotations[annBeingDeleted] = "yes" }); d.step != noStep {
			return d
		}
	}
	if record.Terminating(w.alias) {
		return decision{}
	}
	return decision{step: deleteAlias, content: w.alias}
}
