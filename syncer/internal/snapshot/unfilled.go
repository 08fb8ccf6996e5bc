package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Until a restore is filled, its snapshot has the only copy of its data.

// gatherRestores finds what has yet to be filled from a content that is being deleted.
func (p *pass) gatherRestores(w *world) {
	w.restores = p.unfilledVolumes(w)
	for _, name := range w.sources() {
		claims, listed := p.listed[name.Namespace]
		if !listed {
			claims = p.lower.Claims.ByIndex(indexRestores, name.String())
		}
		for _, claim := range claims {
			if source, _ := restoredFrom(claim); source == name && claim.Spec.VolumeName == "" {
				w.restores = append(w.restores, cache.MetaObjectToName(claim).String())
			}
		}
	}
}

// unfilledVolumes names the upper volumes that wait for the content's data. Those of other namespaces are left to another
// content of this cluster, if one holds the data.
func (p *pass) unfilledVolumes(w *world) (names []string) {
	handle := w.upper.handle()
	relieved := slices.ContainsFunc(w.holders(), func(h record.ContentHolder) bool { return h.Cluster == w.upperCluster && !w.sameName(h) })
	for _, volume := range p.UnfilledFrom(handle) {
		if ref := volume.Spec.ClaimRef; relieved && (ref == nil || ref.Namespace != w.upper.Spec.Ref.Namespace) {
			continue
		}
		if stored, _ := p.records.UpperVolume(volume); stored != nil { // Its own reconcile reports a damaged record.
			names = append(names, stored.LowerClaim.ObjectName().String()+" (volume "+volume.Name+")")
		}
	}
	slices.Sort(names)
	return names
}

// sources are the lower snapshots that a release is going to delete, or that somebody else has deleted before it.
func (w *world) sources() (names []cache.ObjectName) {
	if w.record != nil && record.Terminating(w.upper) {
		names = append(names, w.ownName())
	}
	if w.firstLeaves() {
		names = append(names, cache.MetaObjectToName(w.first))
	}
	return names
}

// awaitRestores takes the place of a release. It keeps a lower snapshot for the restores to be filled from.
func awaitRestores(w *world) decision {
	if w.holds() {
		if d := reach(w); d != (decision{}) {
			return d.in(Releasing)
		}
	}
	return decision{state: Releasing}.say(corev1.EventTypeNormal, plan.ReasonWaiting,
		"lower snapshot %s stays until lower claim %s is restored from it: see the Events of its upper claim, or bind a new one to its volume. Deleting its upper claim and volume gives up the data", w.ownName(), w.restores[0])
}

// StateOfSource says, from the caches, whether the lower snapshot that a lower claim names has the data of a handle. One that
// is created again from its manifest has the source's later data. The zero handle stands for that of the content it was made for.
func (c *Controller) StateOfSource(lower *corev1.PersistentVolumeClaim, from record.Handle) plan.SourceState {
	if c.whyUnavailable() != nil {
		return plan.Unseen
	}
	name, _ := restoredFrom(lower)
	snapshot := c.lowerSnapshots.Get(name)
	if snapshot == nil {
		return plan.Gone
	}
	_, maker := makerOf(snapshot)
	if upper := c.upperContents.Get(cluster.Named(maker)); upper != nil && from == (record.Handle{}) {
		from = record.ParseHandle(upper.handle())
	}
	switch data := c.lowerContents.Get(cluster.Named(snapshot.contentName())); {
	case data == nil || data.handle() == "" || from == record.Handle{}:
		return plan.Gone
	case record.Digest(data.Spec.Driver, data.handle()) != from.Data:
		return plan.Replaced
	case record.Terminating(snapshot):
		return plan.Gone // No provisioner begins to fill a claim from it, and it is made again only once no claim waits for it.
	}
	return plan.Intact
}
