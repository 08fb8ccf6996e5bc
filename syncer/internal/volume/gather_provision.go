package volume

import (
	"slices"

	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// gatherForProvisioning adds what is needed to make a lower claim or an upper volume.
func (p *pass) gatherForProvisioning(w *plan.World) {
	class := volumehelper.GetPersistentVolumeClaimClass(w.Claim)
	w.UpperClass = p.upper.Class(class)
	w.Placement = p.placementOf(w.Claim)
	if w.Lower != nil {
		w.Affinity, w.Progress = p.affinity(), p.tracker.recallProgress()
		return
	}
	w.StaticMatch = w.Volume == nil && w.Placement == plan.Unplaced && p.binderHasVolumeFor(w.Claim, plan.ClassWaits(w.UpperClass))
	w.Target = p.targetFor(w.Claim)
	if name := plan.CloneSourceOf(w.Claim); name != "" {
		w.Source = p.sourceNamed(cache.NewObjectName(w.Claim.Namespace, name))
	}
}

// binderHasVolumeFor reports whether an existing upper volume fits a claim that the binder has not yet passed on to a
// provisioner. Waiting for the binder to do so in every case would cost each claim a round trip.
func (p *pass) binderHasVolumeFor(claim *pvc, classWaits bool) bool {
	if claim.Annotations[volumehelper.AnnStorageProvisioner] != "" {
		return false
	}
	free := append(p.upper.Volumes.ByIndex(indexFreeVolumes, freeOfClass(volumehelper.GetPersistentVolumeClaimClass(claim))),
		p.upper.Volumes.ByIndex(indexFreeVolumes, freeForClaim(claim.Namespace, claim.Name))...)
	free = slices.DeleteFunc(free, func(v *pv) bool { return !volumehelper.CheckAccessModes(claim, v) })
	match, _ := volumehelper.FindMatchingVolume(claim, free, nil, nil, classWaits, true) // The lower cluster reports a bad selector.
	return match != nil
}

func (p *pass) targetFor(claim *pvc) plan.Target {
	namespace := p.MapNamespace(claim.Namespace)
	p.await(0, cluster.Named(namespace))
	at := func(name cache.ObjectName) plan.Target {
		p.await(plan.TheLowerClaim, name)
		t := plan.Target{Name: name, NamespaceMissing: p.lower.Namespaces.Get(cluster.Named(namespace)) == nil, Occupant: p.lower.Claims.Get(name)}
		if lower, _ := p.ours(t.Occupant); lower != nil { // Its own volume's reconcile reports a damaged record.
			t.OccupantRecord = &lower.Record
		}
		return t
	}
	t := at(record.LowerClaimName(p.Owner, record.IDOf(claim), namespace))
	if t.OccupantRecord != nil && !record.OtherCluster(t.OccupantRecord.UpperCluster, p.upper.ID()) {
		if p.tracker.isThereToStay(t.Occupant.Annotations[record.AnnUpperVolume], t.Name) {
			p.lowerClaimView.Get(t.Name)
			t = at(record.SpareClaimName(p.Owner, record.IDOf(claim), namespace, p.name))
			t.Spare = true
		}
	}
	return t
}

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
	if record.OwnerOf(volume) != p.Owner {
		return plan.Source{}
	}
	stored, _ := p.records.UpperVolume(volume) // Its own reconcile reports a damaged record.
	if stored == nil {
		return plan.Source{}
	}
	p.await(plan.TheLowerClaim, stored.LowerClaim.ObjectName())
	lower, _ := p.ours(p.lower.Claims.Get(stored.LowerClaim.ObjectName()))
	if lower == nil || lower.ID() != stored.LowerClaim || record.Terminating(lower) || lower.Record.UpperClaim != record.IDOf(claim) {
		return plan.Source{Pending: true}
	}
	return plan.Source{Lower: stored.LowerClaim.ObjectName()}
}
