package volume

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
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
	if p.Capacity != nil {
		w.RoomShownFor = p.Capacity.ShownFor(class)
	}
	w.StaticMatch = w.Volume == nil && w.Claim.Spec.VolumeName == "" && p.binderHasVolumeFor(w)
	if w.Lower != nil {
		p.gatherLowerProgress(w)
	} else {
		w.Route, w.Target = p.routeOf(w.Claim), p.targetFor(w)
	}
	p.gatherSource(w)
	if w.Lower == nil && w.Source.Here() && w.Placement == plan.PlacedElsewhere {
		w.VirtualNode = p.Nodes.First()
	}
}

// gatherLowerProgress adds what tells whether a lower claim is likely to get its disk.
func (p *pass) gatherLowerProgress(w *plan.World) {
	lower := w.Lower.PersistentVolumeClaim
	w.Progress = p.tracker.recallProgress()
	if p.Placeholders != nil && w.Volume == nil && w.Claim.Spec.VolumeName == "" && !w.Lower.Record.Holders.NameAVolume() {
		w.Group = p.Placeholders.GroupOf(w.Claim, lower)
	}
	if lower.Spec.Selector != nil && lower.Spec.VolumeName == "" {
		p.await(plan.TheLowerVolume, anyFreeVolume)
		w.LowerMatch = hasVolumeFor(p.lower, lower, false)
	}
}

// gatherSource describes the claim's data source: a snapshot of ours, a claim, or one that the host maps.
func (p *pass) gatherSource(w *plan.World) {
	if source := plan.DataSourceOf(&w.Claim.Spec); source != nil && p.Snapshots != nil {
		p.await(theUpperSnapshot, cache.NewObjectName(w.Claim.Namespace, source.Name))
		w.Source = p.Snapshots.Source(w.Claim, w.MapsDataSources)
	}
	if w.Lower != nil {
		if name := plan.CloneSourceOf(w.Lower.PersistentVolumeClaim); name != "" {
			w.Source = p.sourceOf(w, cache.NewObjectName(w.Lower.Namespace, name))
		}
	} else if name := plan.CloneSourceOf(w.Claim); name != "" {
		w.Source = p.sourceNamed(cache.NewObjectName(w.Claim.Namespace, name), w.RecordedSource())
	}
	// This comes last, because the host may have mapped its source to a lower claim, which is not ours to hold.
	if mapped := w.MappedSource(); mapped != "" {
		w.Source = plan.Source{Volume: mapped}
	}
}

// routeOf returns the clusters that a claim has come through, if it is the lower claim of a syncer above.
func (c *Controller) routeOf(claim *pvc) []types.UID {
	above := c.records.OwnLowerClaim(claim, "") // The syncer above reports a damaged record.
	if above == nil {
		return nil
	}
	return slices.Concat(above.Route, above.Holders.Clusters())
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
	p.await(theLowerNamespace, cluster.Named(namespace))
	at := func(name cache.ObjectName) plan.Target {
		p.await(plan.TheLowerClaim, name)
		t := plan.Target{Name: name, NamespaceMissing: p.lower.Namespaces.Get(cluster.Named(namespace)) == nil, Occupant: p.lower.Claims.Get(name)}
		if lower, _ := p.ours(t.Occupant); lower != nil { // Its own volume's reconcile reports a damaged record.
			t.OccupantRecord = &lower.Record
		}
		return t
	}
	name, again := record.LowerClaimName(p.Owner, claim, namespace), w.KeepsLowerName(namespace)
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
	return t.OccupantRecord != nil && len(t.OccupantRecord.Copies) > 0 || slices.ContainsFunc(p.clonesOf(t.Name), func(clone *plan.LowerClaim) bool {
		return t.OccupantRecord != nil || !clone.Record.Unpublished()
	})
}
