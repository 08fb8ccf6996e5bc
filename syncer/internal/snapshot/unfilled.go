package snapshot

import (
	"fmt"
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
			if source, _ := restoredFrom(claim); source == name && plan.Unfilled(claim, p.records.OwnLowerClaim(claim, p.Owner)) {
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
	for _, volume := range p.upper.UnfilledFrom(handle) {
		if ref := volume.Spec.ClaimRef; relieved && (ref == nil || ref.Namespace != w.upper.Spec.Ref.Namespace) {
			continue
		}
		if stored, _ := p.records.UpperVolume(volume); stored != nil { // Its own reconcile reports a damaged record.
			names = append(names, plan.Awaited{Volume: volume.Name, LowerClaim: stored.LowerClaim}.String())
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
		"lower snapshot %s stays until lower claim %s is restored from it: run a pod that uses its upper claim, or bind a new one to its volume. Deleting its upper claim and volume gives up the data", w.ownName(), w.restores[0])
}

// Holders has the upper clusters that keep a snapshot's data, from the caches. Data that no content holds is never
// destroyed, so it is kept for any cluster.
func (c *Controller) Holders(handle record.Handle) (held record.Holders) {
	if c.whyUnavailable() != nil {
		return nil
	}
	stored := c.recordOf(c.lowerContents.Get(cluster.Named(handle.LowerContent)))
	if stored == nil || len(stored.Holders) == 0 {
		return record.Holders{{}}
	}
	for _, holder := range stored.Holders {
		held = held.With(record.Holder{Cluster: holder.Cluster})
	}
	return held
}

// CanFill returns nil if the caches show that an unbound lower claim would be filled with a snapshot's data. A provisioner
// goes by the lower snapshot's name, and one that is created again from its manifest has the source's later data.
func (c *Controller) CanFill(lower *corev1.PersistentVolumeClaim, from record.Handle) error {
	if err := c.whyUnavailable(); err != nil {
		return err
	}
	name, _ := restoredFrom(lower)
	if snapshot := c.lowerSnapshots.Get(name); snapshot != nil && !record.Terminating(snapshot) {
		if data := c.lowerContents.Get(cluster.Named(snapshot.contentName())); data != nil && record.Digest(data.Spec.Driver, data.handle()) == from.Data {
			return nil
		}
	}
	return fmt.Errorf("it is to be filled from lower snapshot %s, which is gone, is being deleted or has other data: see the Events of its snapshot", name)
}
