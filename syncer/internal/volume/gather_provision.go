package volume

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	w.RoomShownFor = p.Placer.RoomShownFor(class)
	w.StaticMatch = w.Volume == nil && w.Claim.Spec.VolumeName == "" && p.binderHasVolumeFor(w)
	p.gatherSource(w)
	if w.Lower != nil {
		w.Progress = p.tracker.recallProgress()
		p.gatherLowerMatch(w, w.Lower.PersistentVolumeClaim)
		return
	}
	w.Route, w.Target = p.routeOf(w.Claim), p.targetFor(w)
	if plan.DataSourceOf(&w.Claim.Spec) != nil {
		wanted := &pvc{ObjectMeta: metav1.ObjectMeta{Namespace: w.Target.Name.Namespace, Name: w.Target.Name.Name}, Spec: w.Claim.Spec}
		wanted.Spec.VolumeName, wanted.Spec.StorageClassName = "", new(w.Classes[class])
		wanted.Spec.VolumeAttributesClassName = new(w.AttributeClasses[record.AttributeClassOf(&w.Claim.Spec)])
		// A placeholder keeps a claim of a waiting class from a free volume, but not from one that is reserved for it.
		w.LowerMatch = hasVolumeFor(p.lower, wanted, plan.ClassWaits(p.lower.Class(w.Classes[class])))
	}
}

func (p *pass) gatherLowerMatch(w *plan.World, lower *pvc) {
	if lower.Spec.VolumeName == "" && (lower.Spec.Selector != nil || plan.DataSourceOf(&lower.Spec) != nil) {
		p.await(plan.TheLowerVolume, anyFreeVolume)
		w.LowerMatch = hasVolumeFor(p.lower, lower, false)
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
	name := record.LowerClaimName(p.Owner, claim, namespace)
	if w.KeepsLowerName(namespace) {
		name = w.Record.LowerClaim.ObjectName()
	}
	t := at(name)
	if p.takenForGood(t, claim) || p.nameIsASource(w, t) {
		p.lowerClaimView.Get(t.Name)
		if t.HasItsData = w.RestoredWithoutVolume(t); t.HasItsData {
			return t
		}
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
