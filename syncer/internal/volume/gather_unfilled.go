package volume

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
		var exists bool
		if held, exists = p.holdersOfSource(w); !exists {
			return
		}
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
func (p *pass) holdersOfSource(w *plan.World) (_ record.Holders, exists bool) {
	name := cache.NewObjectName(w.Lower.Namespace, plan.CloneSourceOf(w.Lower.PersistentVolumeClaim))
	p.await(plan.TheLowerClaim, name)
	claim := p.lower.Claims.Get(name)
	if source, _ := p.ours(claim); source != nil { // Its own volume's reconcile reports a damaged record.
		return source.Record.Holders, true
	}
	if claim != nil && claim.Annotations[record.AnnUpperVolume] == w.Record.Source {
		return nil, true // It has lost our label, or its record is damaged.
	}
	var disks []*pv
	if claim == nil {
		disks = slices.DeleteFunc(p.lower.Volumes.List(), func(disk *pv) bool {
			ref := disk.Spec.ClaimRef
			return ref == nil || cache.NewObjectName(ref.Namespace, ref.Name) != name
		})
	}
	for _, disk := range append(disks, p.lower.Volumes.ByIndex(indexLooseDisks, looseOfVolume(p.Owner, w.Record.Source))...) {
		p.await(plan.TheLowerVolume, cluster.Named(disk.Name))
		if disk = p.lower.Volumes.Get(cluster.Named(disk.Name)); disk == nil {
			continue
		}
		if stored, _ := p.records.Disk(disk); stored != nil && record.DiskOwnerOf(disk) == p.Owner && stored.UpperVolume == w.Record.Source {
			return stored.Holders, true
		}
		// The informer of volumes may be behind that of claims, and have yet to show the record.
		exists = exists || disk.Status.Phase == corev1.VolumeBound
	}
	return nil, exists
}
