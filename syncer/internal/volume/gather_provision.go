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
	w.Placement = p.PlacementOf(w.Claim)
	if p.Capacity != nil {
		w.RoomShownFor = p.Capacity.ShownFor(class)
	}
	w.StaticMatch = w.Volume == nil && w.Claim.Spec.VolumeName == "" && p.binderHasVolumeFor(w)
	if source := plan.DataSourceOf(&w.Claim.Spec); source != nil && p.Snapshots != nil {
		p.await(theUpperSnapshot, cache.NewObjectName(w.Claim.Namespace, source.Name))
		w.Source = p.Snapshots.Source(w.Claim, w.MapsDataSources)
	}
	if w.Lower != nil {
		w.Progress = p.tracker.recallProgress()
		if p.Placeholders != nil && w.Volume == nil && w.Claim.Spec.VolumeName == "" && !w.Lower.Record.Holders.NameAVolume() {
			w.Group = p.Placeholders.GroupOf(w.Claim, w.Lower.PersistentVolumeClaim)
		}
		if lower := w.Lower.PersistentVolumeClaim; lower.Spec.Selector != nil && lower.Spec.VolumeName == "" {
			p.await(plan.TheLowerVolume, anyFreeVolume)
			w.LowerMatch = hasVolumeFor(p.lower, lower, false)
		}
		if name := plan.CloneSourceOf(w.Lower.PersistentVolumeClaim); name != "" {
			w.Source = p.sourceOf(w.Lower, cache.NewObjectName(w.Lower.Namespace, name))
		}
		return
	}
	if record.OwnerOf(w.Claim) != "" {
		if above, _ := p.records.LowerClaim(w.Claim); above != nil { // The syncer above reports a damaged record.
			w.Route = slices.Concat(above.Route, above.Holders.Clusters())
		}
	}
	w.Target = p.targetFor(w)
	if name := plan.CloneSourceOf(w.Claim); name != "" {
		w.Source = p.sourceNamed(cache.NewObjectName(w.Claim.Namespace, name), w.RecordedSource())
	}
	if w.Source.Here() && w.Placement == plan.PlacedElsewhere {
		w.VirtualNode = p.Nodes.First()
	}
}

// binderHasVolumeFor reports whether an upper volume names the claim, or fits one that the binder has not yet passed on
// to a provisioner. Waiting for the binder to do so in every case would cost each claim a round trip.
func (p *pass) binderHasVolumeFor(w *plan.World) bool {
	passedOn := w.Lower != nil || w.Placement != plan.Unplaced || w.Claim.Annotations[volumehelper.AnnStorageProvisioner] != ""
	return hasVolumeFor(p.upper, w.Claim, passedOn || plan.ClassWaits(w.UpperClass))
}

// anyFreeVolume stands for every lower volume without a claim, in an interest.
var anyFreeVolume = cluster.Named("")

// hasVolumeFor reports whether a free volume fits a claim. With reservedOnly, it must name the claim.
func hasVolumeFor(in *cluster.Cluster, claim *pvc, reservedOnly bool) bool {
	free := append(in.Volumes.ByIndex(indexFreeVolumes, freeOfClass(volumehelper.GetPersistentVolumeClaimClass(claim))),
		in.Volumes.ByIndex(indexFreeVolumes, freeForClaim(claim.Namespace, claim.Name))...)
	free = slices.DeleteFunc(free, func(v *pv) bool { return !volumehelper.CheckAccessModes(claim, v) })
	match, _ := volumehelper.FindMatchingVolume(claim, free, nil, nil, reservedOnly, true) // The lower cluster reports a bad selector.
	return match != nil
}

func (p *pass) targetFor(w *plan.World) plan.Target {
	claim, namespace := record.IDOf(w.Claim), p.MapNamespace(w.Claim.Namespace)
	p.await(0, cluster.Named(namespace))
	at := func(name cache.ObjectName) plan.Target {
		p.await(plan.TheLowerClaim, name)
		t := plan.Target{Name: name, NamespaceMissing: p.lower.Namespaces.Get(cluster.Named(namespace)) == nil, Occupant: p.lower.Claims.Get(name)}
		if lower, _ := p.ours(t.Occupant); lower != nil { // Its own volume's reconcile reports a damaged record.
			t.OccupantRecord = &lower.Record
		}
		return t
	}
	name := record.LowerClaimName(p.Owner, claim, namespace)
	// A lower claim that is made again for the same claim gets the name that its pods and clones know.
	again := w.Record != nil && w.Record.UpperClaimUID == claim.UID && w.Record.LowerClaim.Namespace == namespace
	if again {
		name = w.Record.LowerClaim.ObjectName()
	}
	t := at(name)
	if p.takenForGood(t, claim) || !again && p.awaitedByClones(t) {
		p.lowerClaimView.Get(t.Name)
		t = at(record.SpareClaimName(p.Owner, claim, namespace, p.name))
		t.Spare = true
	}
	return t
}

// takenForGood reports whether a lower claim of ours has the name, and will not make way for this claim.
func (p *pass) takenForGood(t plan.Target, claim record.ClaimID) bool {
	if t.OccupantRecord == nil {
		return false
	}
	if t.OccupantRecord.UpperClaim.ObjectName() != claim.ObjectName() {
		return true // Another tenant's claim, whose name was chosen to collide.
	}
	return !t.OccupantRecord.Holders.Outside(p.upper.ID()) && p.tracker.isThereToStay(t.Occupant.Annotations[record.AnnUpperVolume], t.Name)
}

// awaitedByClones reports whether a clone has yet to be filled from the earlier claim of this name. A provisioner
// looks the source up by name, so the name is not used again even if that claim has been removed by force.
func (p *pass) awaitedByClones(t plan.Target) bool {
	if t.OccupantRecord != nil && t.Occupant.Annotations[record.AnnUpperVolume] == p.name {
		return false
	}
	return slices.ContainsFunc(p.clonesOf(t.Name), func(clone *plan.LowerClaim) bool {
		return t.OccupantRecord != nil || !clone.Record.Unpublished()
	})
}
