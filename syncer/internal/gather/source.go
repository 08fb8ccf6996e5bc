package gather

import (
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// source describes the claim's data source: a snapshot of ours, a claim, or one that the host maps.
func (l look) source(w *plan.World) {
	if plan.DataSourceOf(&w.Claim.Spec) == nil {
		return
	}
	if l.Snapshots != nil {
		w.Source = l.Snapshots.Source(l.r, w.Claim)
	}
	switch clone := cache.NewObjectName(w.Claim.Namespace, plan.CloneSourceOf(w.Claim)); {
	case w.MappedSource() != "":
		w.Source = plan.Source{Volume: w.MappedSource()}
	case clone.Name != "" && w.Lower == nil:
		w.Source = l.sourceNamed(w, clone)
	case clone.Name != "":
		w.Source = l.sourceOf(w.Lower, clone)
	case w.Source.Snapshot && w.Lower != nil:
		w.Source.State = l.Snapshots.StateOfSource(l.r, w.Lower.PersistentVolumeClaim, record.ParseHandle(w.Source.Volume))
	}
}

// sourceOf describes the claim that a lower clone names. upper is the upper claim which that should serve.
func (l look) sourceOf(clone *plan.LowerClaim, upper cache.ObjectName) plan.Source {
	s := plan.Source{Lower: cache.NewObjectName(clone.Namespace, plan.CloneSourceOf(clone.PersistentVolumeClaim))}
	if s.Lower.Name == "" {
		return plan.Source{}
	}
	claim := l.lowerClaim(s.Lower)
	switch stored := l.Records.OwnLowerClaim(claim, l.Owner); {
	case claim == nil:
		if s.State = plan.Gone; l.peekClaim(upper) != nil {
			s.Lower = cache.ObjectName{} // A later source decides where the clone is made, as below.
		}
	case stored == nil || stored.UpperClaim.ObjectName() != upper, madeLaterForOthers(claim, stored, clone):
		s.State = plan.Replaced
	default:
		if s.Volume = l.VolumeOf(claim); !record.Terminating(claim) {
			s.Claim = claim
			s.AwaitsPod = claim.Spec.VolumeName == "" && plan.ClassWaits(l.classOf(claim))
		}
		if disk := l.peekDisk(claim.Spec.VolumeName); disk != nil {
			s.Affinity = disk.Spec.NodeAffinity
		}
		// Another syncer may have a later source of that name. If both tied the clone to their cluster, they would take it
		// from each other for ever.
		if named := l.peekClaim(upper); clone.Spec.VolumeName == "" && (named == nil || record.VolumeNameOf(named) != s.Volume) {
			s.Lower = cache.ObjectName{}
			if claim.Spec.VolumeName == "" && clone.Record.NeverHeld() {
				s.State = plan.Gone // It stays only because of Retain, and nobody is to have a disk made for it.
			}
		}
	}
	return s
}

// madeLaterForOthers reports whether the source's name went to another upper cluster after a new clone was made. That cluster's
// claim has the same upper name too, and other data.
func madeLaterForOthers(source *pvc, stored *record.LowerClaim, clone *plan.LowerClaim) bool {
	_, sameCluster := stored.Holders.In(clone.Record.Holders.Latest().Cluster)
	return clone.Record.NeverHeld() && !sameCluster && !source.CreationTimestamp.Before(&clone.CreationTimestamp)
}

// lostItsSource reports whether a lower claim, which may be nil, is an unbound clone of a claim that does not exist, or that only
// our finalizer keeps. A provisioner puts its own on a source before it begins, and cannot once that is deleted.
func (l look) lostItsSource(clone *plan.LowerClaim) bool {
	if clone == nil || clone.Spec.VolumeName != "" {
		return false
	}
	name := plan.CloneSourceOf(clone.PersistentVolumeClaim)
	if name == "" {
		return false
	}
	source := l.lowerClaim(cache.NewObjectName(clone.Namespace, name))
	return source == nil || record.Terminating(source) && slices.Equal(source.Finalizers, []string{record.ClaimFinalizer})
}

// cloneGoingFirst names an unbound clone of the lower claim whose own next step is its deletion, or returns "". Waiting for
// such a one always ends.
func (l look) cloneGoingFirst(w *plan.World) string {
	for _, claim := range loop.Find[*pvc](l.r, plan.TheLowerClaim, clonesOf(w.Lower.ID().ObjectName())) {
		if claim.Spec.VolumeName != "" || record.Terminating(claim) || l.VolumeOf(claim) == "" {
			continue
		}
		clone := &plan.World{Name: l.VolumeOf(claim), UpperCluster: w.UpperCluster, LowerCluster: w.LowerCluster}
		if l.world(clone); clone.Record == nil && endsLowerClaim(clone, plan.Next(clone)) {
			return claim.Name
		}
	}
	return ""
}

// sourceNamed describes the source that an upper claim names.
func (l look) sourceNamed(w *plan.World, name cache.ObjectName) plan.Source {
	claim := l.peekClaim(name)
	if claim == nil || claim.Spec.VolumeName == "" {
		return plan.Source{Pending: true}
	}
	volume := l.peekVolume(claim.Spec.VolumeName)
	if volume == nil || !record.IDOf(claim).Is(volume.Spec.ClaimRef) {
		return plan.Source{Pending: true}
	}
	return l.sourceIn(w, volume, name)
}

// sourceIn describes the lower claim that an upper volume has for the upper claim of a name.
func (l look) sourceIn(w *plan.World, volume *pv, name cache.ObjectName) plan.Source {
	if owner := record.OwnerOf(volume); owner != l.Owner {
		return plan.Source{OtherOwner: owner}
	}
	stored := l.Records.OwnUpperVolume(volume, l.Owner)
	if stored == nil {
		return plan.Source{}
	}
	lower, _ := l.ours(l.lowerClaim(stored.LowerClaim.ObjectName())) // Its own volume's reconcile reports a damaged record.
	lost := volume.Annotations[record.AnnLost] != ""
	if lost || lower == nil || lower.ID() != stored.LowerClaim || record.Terminating(lower) {
		return plan.Source{Pending: true, Lost: lost}
	}
	onRecord := lower.Record.Old() || lower.Record.Holders.Has(record.HolderOf(w.UpperCluster, volume))
	if !onRecord || lower.Record.UpperClaim.ObjectName() != name || stored.Unfilled(plan.DataSourceOf(&lower.Spec) != nil) {
		return plan.Source{Pending: true}
	}
	return plan.Source{Lower: stored.LowerClaim.ObjectName(), Volume: volume.Name}
}
