package volume

import (
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// gatherSource describes the claim's data source: a snapshot of ours, a claim, or one that the host maps.
func (p *pass) gatherSource(w *plan.World) {
	source := plan.DataSourceOf(&w.Claim.Spec)
	if source == nil {
		return
	}
	if p.Snapshots != nil {
		p.await(theUpperSnapshot, cache.NewObjectName(w.Claim.Namespace, source.Name))
		p.await(theUpperSnapshot, cache.ObjectName{})
		w.Source = p.Snapshots.Source(w.Claim, w.MapsDataSources)
	}
	switch clone := cache.NewObjectName(w.Claim.Namespace, plan.CloneSourceOf(w.Claim)); {
	case w.MappedSource() != "":
		w.Source = plan.Source{Volume: w.MappedSource()}
	case clone.Name != "" && w.Lower == nil:
		w.Source = p.sourceNamed(clone)
	case clone.Name != "":
		w.Source = p.sourceOf(w.Lower, clone)
	case w.Source.Snapshot && w.Lower != nil:
		w.Source.State = p.Snapshots.StateOfSource(w.Lower.PersistentVolumeClaim, record.ParseHandle(w.Source.Volume))
	}
}

// sourceOf describes the claim that a lower clone names. upper is the upper claim which that should serve.
func (p *pass) sourceOf(clone *plan.LowerClaim, upper cache.ObjectName) plan.Source {
	s := plan.Source{Lower: cache.NewObjectName(clone.Namespace, plan.CloneSourceOf(clone.PersistentVolumeClaim))}
	if s.Lower.Name == "" {
		return plan.Source{}
	}
	p.await(plan.TheLowerClaim, s.Lower)
	claim := p.lowerClaimView.Get(s.Lower)
	switch source, _ := p.ours(claim); { // Its own volume's reconcile reports a damaged record.
	case claim == nil:
		s.State = plan.Gone
	case source == nil || source.Record.UpperClaim.ObjectName() != upper:
		s.State = plan.Replaced
	default:
		s.Volume = claim.Annotations[record.AnnUpperVolume]
		if !record.Terminating(claim) {
			s.Claim = claim
		}
		if disk := p.lower.Volumes.Get(cluster.Named(claim.Spec.VolumeName)); disk != nil {
			s.Affinity = disk.Spec.NodeAffinity
		}
	}
	return s
}

// sourceNamed describes the source that an upper claim names.
func (p *pass) sourceNamed(name cache.ObjectName) plan.Source {
	p.await(plan.TheUpperClaim, name)
	claim := p.upper.Claims.Get(name)
	if claim == nil || claim.Spec.VolumeName == "" {
		return plan.Source{Pending: true}
	}
	p.await(plan.TheUpperVolume, cluster.Named(claim.Spec.VolumeName))
	volume := p.upper.Volumes.Get(cluster.Named(claim.Spec.VolumeName))
	if volume == nil || !record.IDOf(claim).Is(volume.Spec.ClaimRef) {
		return plan.Source{Pending: true}
	}
	return p.sourceIn(volume, name)
}

// sourceIn describes the lower claim that an upper volume has for the upper claim of a name.
func (p *pass) sourceIn(volume *pv, name cache.ObjectName) plan.Source {
	if owner := record.OwnerOf(volume); owner != p.Owner {
		return plan.Source{OtherOwner: owner}
	}
	stored, _ := p.records.UpperVolume(volume) // Its own reconcile reports a damaged record.
	if stored == nil {
		return plan.Source{}
	}
	p.await(plan.TheLowerClaim, stored.LowerClaim.ObjectName())
	lower, _ := p.ours(p.lowerClaimView.Get(stored.LowerClaim.ObjectName()))
	lost := volume.Annotations[record.AnnLost] != ""
	if lost || lower == nil || lower.ID() != stored.LowerClaim || record.Terminating(lower) {
		return plan.Source{Pending: true, Lost: lost}
	}
	held := lower.Record.Old() || lower.Record.Holders.Has(record.HolderOf(p.upper.ID(), volume))
	if !held || lower.Record.UpperClaim.ObjectName() != name || unfilled(stored, lower) {
		return plan.Source{Pending: true}
	}
	return plan.Source{Lower: stored.LowerClaim.ObjectName(), Volume: volume.Name}
}
