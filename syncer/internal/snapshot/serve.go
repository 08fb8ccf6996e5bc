package snapshot

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// planServing makes the data safe first, and only then says that it is ready.
func planServing(w *world) decision {
	if !w.marked() || !record.Terminating(w.upper) && !slices.Contains(w.upper.Finalizers, record.ContentFinalizer) {
		var stored record.UpperContent
		if w.record != nil {
			stored = *w.record
		}
		if stored.UID != w.upper.UID {
			stored.LowerNamespace = w.MapNamespace(w.upper.Spec.Ref.Namespace)
		}
		return mark(w, stored)
	}
	for _, decide := range []func(*world) decision{hold, retainAlias, report} {
		if d := decide(w); d.step != noStep {
			return d.in(Pending)
		}
	}
	switch {
	case w.upper.Status.Ready:
		return reach(w).in(Ready)
	case w.upper.Status.Error.Message != "":
		return decision{state: Failed}
	}
	return decision{state: Pending}
}

// hold records the content as a holder, and retains the data, in one write.
func hold(w *world) decision {
	if w.holds() {
		return retain(w, w.holders())
	}
	// Marks that are missing after the handle was given out may have named other holders.
	holder := record.ContentHolder{Cluster: w.upperCluster, Name: w.upper.Name, UID: w.upper.UID, Keeps: w.lowerRecord == nil && w.upper.handle() != ""}
	if i := slices.IndexFunc(w.holders(), w.sameName); i >= 0 {
		holder.Keeps = w.holders()[i].Keeps
	}
	return retain(w, append(slices.DeleteFunc(slices.Clone(w.holders()), w.sameName), holder))
}

// retain sets the lower content's holders, and its policy to Retain.
func retain(w *world, holders []record.ContentHolder) decision {
	var stored record.LowerContent
	if w.lowerRecord != nil {
		if stored = *w.lowerRecord; w.lower.Spec.Policy == policyRetain && slices.Equal(holders, stored.Holders) {
			return decision{}
		}
	}
	stored.Holders = holders
	return patch(secure, w.lower, func(c *content) {
		if stored.Mark(&c.ObjectMeta, w.Owner); c.Spec.Policy != policyRetain {
			c.Annotations[record.AnnFormerPolicy], c.Spec.Policy = string(c.Spec.Policy), policyRetain
		}
	})
}

func retainAlias(w *world) decision {
	if w.alias == nil || w.alias.Spec.Policy == policyRetain {
		return decision{}
	}
	return patch(secure, w.alias, func(c *content) { c.Spec.Policy = policyRetain })
}

func report(w *world) decision {
	status := w.lower.Status
	if status.Handle, status.Error = w.handleOf(w.lower), (failure{}); !status.Ready && lasting(w.lower.Status.Error) {
		status.Error.Message = "lower content " + w.lower.Name + ": " + w.lower.Status.Error.Message
	}
	// A driver need not repeat these, and the patch cannot take them away.
	status.CreationTime, status.RestoreSize = cmp.Or(status.CreationTime, w.upper.Status.CreationTime), cmp.Or(status.RestoreSize, w.upper.Status.RestoreSize)
	if status == w.upper.Status {
		return decision{}
	}
	// It is not made by record.Diff, which would round the nanoseconds of the creation time.
	var body struct {
		Status struct {
			contentStatus
			Error *failure `json:"error"`
		} `json:"status"`
	}
	if body.Status.contentStatus = status; status.Error.Message != "" {
		body.Status.Error = &status.Error
	}
	text, _ := json.Marshal(body) // Strings, numbers and booleans always marshal.
	return decision{step: reportStatus, content: w.upper, patch: string(text)}
}

// reach gives a content that is bound to a snapshot its own lower snapshot, if it has none or somebody has deleted it.
func reach(w *world) decision {
	warn := func(reason, format string, args ...any) decision {
		return decision{}.say(corev1.EventTypeWarning, reason, format, args...)
	}
	name := w.ownName()
	switch {
	case record.Terminating(w.lower):
		return warn(plan.ReasonDeletedBelow, "lower content %s is being deleted: restore this snapshot to a claim now, and take a new one of that", w.lower.Name)
	case w.own != nil && !w.made(w.own):
		return warn(plan.ReasonNameTaken, "lower snapshot %s is not owned by %q: to restore, create a content of another name with this one's handle", name, w.Owner)
	case w.own != nil, w.user == nil, record.Terminating(w.user), !w.ServeNamespace(w.user.Namespace):
		return decision{}
	case w.alias != nil && record.Terminating(w.alias):
		return decision{}
	case w.alias != nil && w.alias.Spec.Ref.UID != "":
		return decision{step: deleteAlias, content: w.alias} // Its snapshot has gone, and no other can be bound to it.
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
