package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// reach gives a content that is bound to a snapshot its own lower snapshot, if it has none or somebody has deleted it.
func reach(w *world) plan.Decision {
	warn := plan.Decision{}.Warn
	name := w.ownName()
	switch {
	case record.Terminating(w.lower):
		return warn(plan.ReasonDeletedBelow,
			"lower content %s is being deleted: restore this snapshot to a claim now, and take a new one of that", w.lower.Name)
	case w.own != nil && (!w.made(w.own) || w.ownContent != nil && !w.ownHasData()):
		return warn(plan.ReasonNameTaken, "lower snapshot %s is not the one that %q made: to restore, "+
			"create a content of another name with this one's handle", name, w.Owner)
	case w.user == nil, record.Terminating(w.user) && len(w.restores) == 0, !w.ServeNamespace(w.user.Namespace):
		return plan.Decision{}
	case w.own != nil && record.Terminating(w.own):
		return warn(plan.ReasonDeletedBelow, "lower snapshot %s is being deleted: its data is kept, and it is made again once it has "+
			"gone. A lower claim that has yet to be filled from it prevents that: stop its pod and delete that lower claim, "+
			"which is made again", name)
	case w.own != nil && (w.ownContent != nil || w.own.Spec.Source.Content != name.Name):
		return checkOwn(w) // Otherwise its alias has gone, and it binds to the next.
	case w.alias != nil && (record.Terminating(w.alias) || w.alias.Spec.Ref.UID != ""):
		return removeAlias(w) // Its snapshot has gone, and no other can be bound to it.
	case w.LowerScope != "" && w.LowerScope != name.Namespace:
		return warn(plan.ReasonUnservable, "namespace %s is mapped to %s, but the lower informers watch only %s: "+
			"correct the host's namespace mapping", w.user.Namespace, name.Namespace, w.LowerScope)
	case w.namespaceMissing && w.DisableNamespaceCreation:
		return warn(plan.ReasonUnservable, "lower namespace %s does not exist: create it", name.Namespace)
	case w.namespaceMissing:
		return plan.NewNamespace(name.Namespace, w.Owner)
	case w.alias != nil:
		snapshot := newLowerSnapshot(w, "") // A class would add nothing, and may have gone.
		snapshot.Spec.Source.Content = w.alias.Name
		return plan.Decision{Step: plan.BindAlias, Object: snapshot}
	}
	alias := &content{
		TypeMeta:   metav1.TypeMeta{APIVersion: contentResource.GroupVersion().String(), Kind: "VolumeSnapshotContent"},
		ObjectMeta: metav1.ObjectMeta{Name: name.Name, Annotations: map[string]string{record.AnnUpperContent: w.upperRef()}},
		Spec:       w.lower.Spec,
	}
	if node, perNode := w.lower.Labels[labelManagedBy]; perNode {
		alias.Labels = map[string]string{labelManagedBy: node} // A snapshotter on each node sees only those with its label.
	}
	alias.Spec.Ref, alias.Spec.Policy = corev1.ObjectReference{Namespace: name.Namespace, Name: name.Name}, policyRetain
	alias.Spec.Source.Volume, alias.Spec.Source.Snapshot = "", w.lower.handle()
	return plan.Decision{Step: plan.CreateAlias, Object: alias}
}

// checkOwn passes down the consent to another volume mode, which the lower provisioner looks for on the content that it
// restores from. It also passes up why the lower snapshot is not ready.
func checkOwn(w *world) plan.Decision {
	switch {
	case w.ownHasData() && w.upper.allowsModeChange() && !w.ownContent.allowsModeChange():
		return plan.Edit(plan.AllowModeChange, w.ownContent,
			func(c *content) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, annModeChange, "true") })
	case w.own.Status.Ready:
	case w.ownContent != nil && lasting(w.ownContent.Status.Error):
		return plan.Decision{}.Warn(reasonFailed, "lower content %s: %s", w.ownContent.Name, w.ownContent.Status.Error.Message)
	case lasting(w.own.Status.Error):
		return plan.Decision{}.Warn(reasonFailed, "lower snapshot %s: %s", w.ownName(), w.own.Status.Error.Message)
	}
	return plan.Decision{}
}

func retainAlias(w *world) plan.Decision {
	if w.alias == nil || w.alias.Spec.Policy == policyRetain {
		return plan.Decision{}
	}
	return plan.Edit(plan.RetainContent, w.alias, func(c *content) { c.Spec.Policy = policyRetain })
}

// removeAlias takes an alias whose lower snapshot has gone, and which says Retain.
func removeAlias(w *world) plan.Decision {
	// The sidecar lets a bound content go only with this annotation, which a snapshot that was never ready may not leave.
	if w.alias.Spec.Ref.UID != "" {
		if d := plan.Edit(plan.AbandonAlias, w.alias, func(c *content) { c.Annotations[annBeingDeleted] = "yes" }); d.Step != plan.NoStep {
			return d
		}
	}
	if record.Terminating(w.alias) {
		return plan.Decision{}
	}
	return plan.Decision{Step: plan.DeleteAlias, Object: w.alias}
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
