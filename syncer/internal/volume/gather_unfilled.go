package volume

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// gatherUnfilled looks at the source of a clone or a restore that has its upper volume, and has yet to be filled.
func (p *pass) gatherUnfilled(w *plan.World) {
	if w.Record == nil || w.Lower == nil || !w.Record.AwaitsFilling() || !plan.Unfilled(w.Lower.PersistentVolumeClaim, &w.Lower.Record) {
		return
	}
	var held record.Holders
	switch handle := record.ParseHandle(w.Record.Source); {
	case !strings.Contains(w.Record.Source, "/"):
		held = p.holdersOfSource(w)
	case handle == record.Handle{}:
		return // The host has mapped the source, which is not ours to keep.
	case p.Snapshots != nil:
		p.await(theUpperSnapshot, cluster.Named(handle.LowerContent))
		p.await(theUpperSnapshot, cache.ObjectName{})
		held = p.Snapshots.Holders(handle)
		if w.Lower.Spec.VolumeName == "" {
			w.Unfillable = p.Snapshots.CanFill(w.Lower.PersistentVolumeClaim, handle)
		}
	}
	w.AloneKeepsSource = slices.ContainsFunc(append(w.Holders().Clusters(), w.UpperCluster), func(upper types.UID) bool {
		_, holds := held.In(upper)
		return !holds
	})
}

// holdersOfSource returns those that keep a clone's source. Between two lower claims, that has only its disk's record.
func (p *pass) holdersOfSource(w *plan.World) record.Holders {
	name := cache.NewObjectName(w.Lower.Namespace, plan.CloneSourceOf(w.Lower.PersistentVolumeClaim))
	p.await(plan.TheLowerClaim, name)
	if source, _ := p.ours(p.lower.Claims.Get(name)); source != nil { // Its own volume's reconcile reports a damaged record.
		return source.Record.Holders
	}
	for _, disk := range p.lower.Volumes.ByIndex(indexLooseDisks, looseOfVolume(p.Owner, w.Record.Source)) {
		if stored, _ := p.records.Disk(disk); stored != nil {
			return stored.Holders
		}
	}
	p.await(plan.TheUpperVolume, cluster.Named(w.Record.Source))
	if p.upper.Volumes.Get(cluster.Named(w.Record.Source)) != nil {
		return record.Holders{{Cluster: w.UpperCluster}}
	}
	return nil
}
