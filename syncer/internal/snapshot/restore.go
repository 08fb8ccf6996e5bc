package snapshot

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Source describes the snapshot that a claim is to be filled from. The zero Source is for any other data source, which is the
// host's to map.
func (g *gatherer) Source(r *loop.Reader, claim *pvc) plan.Source {
	name := cache.NewObjectName(claim.Namespace, plan.SnapshotSourceOf(claim))
	if name.Name == "" {
		return plan.Source{}
	}
	s := plan.Source{Snapshot: true}
	wait := func(format string, args ...any) plan.Source {
		s.Pending, s.Why = true, fmt.Sprintf(format, args...)
		return s
	}
	refuse := func(format string, args ...any) plan.Source {
		s.Why = fmt.Sprintf(format, args...)
		return s
	}
	// It is read live before a lower claim is made. The watch may lack it, or still show an earlier snapshot of that name.
	snapshot := loop.Get[*volumeSnapshot](r, plan.TheUpperSnapshot, name)
	switch err := g.whyUnavailable(r); {
	case snapshot == nil && g.MapsDataSources, snapshot != nil && ofAnotherDriver(r, snapshot):
		return plan.Source{}
	case err != nil:
		return wait("%v", err)
	case snapshot == nil:
		return wait("snapshot %s does not exist", name.Name)
	}
	var w *world
	r.Aside(func() { w = g.gather(r, snapshot.contentName()) })
	switch {
	case w == nil || w.user == nil || w.user.UID != snapshot.UID || snapshot.Status.Content != w.upper.Name:
		return wait("snapshot %s and its content are not bound to each other", name.Name)
	case w.owner() != g.Owner:
		s.OtherOwner = w.owner()
		return refuse("snapshot %s is not in the lower cluster of %q: restore it where it lives", name.Name, g.Owner)
	case !w.marked() || !w.isHolder() || !w.upper.Status.Ready || !snapshot.Status.Ready:
		return wait("snapshot %s is not ready: see its status", name.Name)
	}
	s.Lower, s.Volume = w.ownName(), w.upper.handle()
	size := resource.NewQuantity(w.lower.Status.RestoreSize, resource.BinarySI)
	otherMode := w.lower.Spec.VolumeMode != "" &&
		w.lower.Spec.VolumeMode != ptr.Deref(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	switch {
	case claim.Spec.VolumeName == "" && (record.Terminating(snapshot) || record.Terminating(w.upper)):
		return refuse("snapshot %s is being deleted: restore another", name.Name)
	case claim.Spec.Resources.Requests.Storage().Cmp(*size) < 0:
		return refuse("snapshot %s needs %s: create the claim again with at least that", name.Name, size)
	case otherMode && !w.upper.allowsModeChange():
		return refuse(
			"snapshot %s is of a volume with mode %s: create the claim again with that, or have content %s annotated with %s=true",
			name.Name, w.lower.Spec.VolumeMode, w.upper.Name, annModeChange)
	case !w.ownHasData() || !w.own.Status.Ready || record.Terminating(w.own) || otherMode && !w.ownContent.allowsModeChange():
		return wait("lower snapshot %s is not ready: %s", s.Lower, cmp.Or(next(w).Notice.Message, "see the Events of snapshot "+name.Name))
	}
	return s
}

// HeldHere reports whether a content of this upper cluster is a holder of a handle's data.
func (g *gatherer) HeldHere(r *loop.Reader, handle record.Handle) (held bool) {
	r.Aside(func() {
		contents := loop.Find[*content](r, plan.TheUpperContent, withDataIn(handle.LowerContent))
		held = slices.ContainsFunc(contents, func(upper *content) bool {
			w := g.gather(r, upper.Name)
			return w != nil && w.isHolder()
		})
	})
	return held
}

func ofAnotherDriver(r *loop.Reader, snapshot *volumeSnapshot) bool {
	upper := loop.Peek[*content](r, plan.TheUpperContent, cluster.Named(snapshot.contentName()))
	return upper != nil && upper.Spec.Driver != record.StandInDriver
}

// StateOfSource says, from the caches, whether the lower snapshot that a lower claim names has the data of a handle. One that
// is created again from its manifest has the source's later data. The zero handle stands for that of the content it was made for.
func (g *gatherer) StateOfSource(r *loop.Reader, lower *pvc, from record.Handle) plan.SourceState {
	if g.whyUnavailable(r) != nil {
		return plan.Unseen
	}
	snapshot := loop.Peek[*volumeSnapshot](r, plan.TheLowerSnapshot, cache.NewObjectName(lower.Namespace, plan.SnapshotSourceOf(lower)))
	if snapshot == nil {
		return plan.Gone
	}
	_, maker := madeFor(snapshot)
	if upper := loop.Peek[*content](r, plan.TheUpperContent, cluster.Named(maker)); upper != nil && from == (record.Handle{}) {
		from = record.ParseHandle(upper.handle())
	}
	switch data := loop.Peek[*content](r, plan.TheLowerContent, cluster.Named(snapshot.contentName())); {
	case data == nil || data.handle() == "" || from == record.Handle{}:
		return plan.Gone
	case record.Digest(data.Spec.Driver, data.handle()) != from.Data:
		return plan.Replaced
	case record.Terminating(snapshot):
		return plan.Gone // No provisioner begins to fill a claim from it, and it is made again only once no claim waits for it.
	}
	return plan.Intact
}
