package syncer

import (
	"slices"

	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// gatherForProvisioning adds what is needed to make a lower claim or an upper volume.
func (p *pass) gatherForProvisioning(w *world) {
	class := volumehelper.GetPersistentVolumeClaimClass(w.claim)
	w.upperClass, _ = p.upperClasses.Get(class) // The only error is NotFound.
	w.placement = p.placementOf(w.claim)
	if w.lower != nil {
		w.affinity, w.progress = p.affinity(), p.tracker.recallProgress()
		return
	}
	w.staticMatch = w.volume == nil && w.placement == unplaced && p.binderHasVolumeFor(w.claim, classWaits(w.upperClass))
	w.target = p.targetFor(w.claim)
	if name := cloneSourceOf(w.claim); name != "" {
		w.source = p.sourceNamed(cache.NewObjectName(w.claim.Namespace, name))
	}
}

// binderHasVolumeFor reports whether an existing upper volume fits a claim that the binder has not yet passed on to a
// provisioner. Waiting for the binder to do so in every case would cost each claim a round trip.
func (p *pass) binderHasVolumeFor(claim *pvc, classWaits bool) bool {
	if claim.Annotations[volumehelper.AnnStorageProvisioner] != "" {
		return false
	}
	free := append(p.upperVolumes.byIndex(indexFreeVolumes, freeOfClass(volumehelper.GetPersistentVolumeClaimClass(claim))),
		p.upperVolumes.byIndex(indexFreeVolumes, freeForClaim(claim.Namespace, claim.Name))...)
	free = slices.DeleteFunc(free, func(v *pv) bool { return !volumehelper.CheckAccessModes(claim, v) })
	match, _ := volumehelper.FindMatchingVolume(claim, free, nil, nil, classWaits, true) // The lower cluster reports a bad selector.
	return match != nil
}

func (p *pass) targetFor(claim *pvc) target {
	namespace := p.options.MapNamespace(claim.Namespace)
	p.await(0, clusterScoped(namespace))
	at := func(name cache.ObjectName) target {
		p.await(theLowerClaim, name)
		t := target{name: name, namespaceMissing: p.lowerNamespaces.get(clusterScoped(namespace)) == nil, occupant: p.lowerClaims.get(name)}
		if lower, _ := p.ours(t.occupant); lower != nil { // Its own volume's reconcile reports a damaged record.
			t.occupantRecord = &lower.record
		}
		return t
	}
	t := at(lowerClaimName(p.options.Owner, idOf(claim), namespace))
	if upperCluster, _ := p.clusterIDs(); t.occupantRecord != nil && !otherCluster(t.occupantRecord.UpperCluster, upperCluster) {
		if p.tracker.isThereToStay(t.occupant.Annotations[annUpperVolume], t.name) {
			p.lowerClaimView.get(t.name)
			t = at(spareClaimName(p.options.Owner, idOf(claim), namespace, p.name))
			t.spare = true
		}
	}
	return t
}

func (p *pass) sourceNamed(name cache.ObjectName) source {
	p.await(theUpperClaim, name)
	claim := p.upperClaims.get(name)
	if claim == nil || claim.Spec.VolumeName == "" {
		return source{pending: true}
	}
	p.await(theUpperVolume, clusterScoped(claim.Spec.VolumeName))
	volume := p.upperVolumes.get(clusterScoped(claim.Spec.VolumeName))
	if volume == nil || !idOf(claim).is(volume.Spec.ClaimRef) {
		return source{pending: true}
	}
	if ownerOf(volume) != p.options.Owner {
		return source{}
	}
	record, _ := readRecord[volumeRecord](volume) // Its own reconcile reports a damaged record.
	if record == nil {
		return source{}
	}
	p.await(theLowerClaim, record.LowerClaim.name())
	lower, _ := p.ours(p.lowerClaims.get(record.LowerClaim.name()))
	if lower == nil || idOf(lower.pvc) != record.LowerClaim || terminating(lower) || lower.record.UpperClaim != idOf(claim) {
		return source{pending: true}
	}
	return source{lower: record.LowerClaim.name()}
}
