package gather

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// target says where a new lower claim would go, and what it would find there.
func (l look) target(w *plan.World) {
	if above := l.Records.OwnLowerClaim(w.Claim, ""); above != nil { // The claim is the lower claim of a syncer above.
		w.Route = slices.Concat(above.Route, above.Holders.Clusters())
	}
	claim, namespace := record.IDOf(w.Claim), l.MapNamespace(w.Claim.Namespace)
	name := record.LowerClaimName(w.Owner, claim, namespace)
	if w.KeepsLowerName(namespace) {
		name = w.Record.LowerClaim.ObjectName()
	}
	if w.Target = l.targetAt(name); l.takenForGood(w) || l.nameIsASource(w) {
		l.lowerClaim(name)
		if w.Target.HasItsData = w.RestoredWithoutVolume(w.Target); !w.Target.HasItsData {
			w.Target = l.targetAt(record.SpareClaimName(w.Owner, claim, namespace, w.Name))
			w.Target.Spare = true
		}
	}
	if plan.DataSourceOf(&w.Claim.Spec) != nil {
		class := w.Classes[volumehelper.GetPersistentVolumeClaimClass(w.Claim)]
		wanted := &pvc{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: w.Target.Name.Name}, Spec: w.Claim.Spec}
		wanted.Spec.VolumeName, wanted.Spec.StorageClassName = "", &class
		wanted.Spec.VolumeAttributesClassName = new(w.AttributeClasses[record.AttributeClassOf(&w.Claim.Spec)])
		// A placeholder keeps a claim of a waiting class from a free volume, but not from one that is reserved for it.
		w.LowerMatch = anyFits(l.volumesFor(plan.TheLowerVolume, wanted), wanted, plan.ClassWaits(l.class(plan.TheLowerClass, class)))
	}
}

func (l look) targetAt(name cache.ObjectName) plan.Target {
	occupant := loop.Peek[*pvc](l.r, plan.TheLowerClaim, name)
	return plan.Target{
		Name: name, Occupant: occupant, OccupantRecord: l.Records.OwnLowerClaim(occupant, l.Owner),
		NamespaceMissing: loop.Peek[*corev1.Namespace](l.r, plan.TheLowerNamespace, named(name.Namespace)) == nil,
	}
}

// takenForGood reports whether a lower claim of ours has the target's name, and will not make way for this claim.
func (l look) takenForGood(w *plan.World) bool {
	occupant, stored := w.Target.Occupant, w.Target.OccupantRecord
	switch {
	case stored == nil:
		return false
	case stored.UpperClaim.ObjectName() != cache.MetaObjectToName(w.Claim):
		return true // Another tenant's claim, whose name was chosen to collide.
	case stored.Holders.Outside(w.UpperCluster):
		// An empty claim may be meant to have that disk, and waits for a person. One with a data source says what it is to have.
		return plan.DataSourceOf(&w.Claim.Spec) != nil
	case w.Quarantined && !record.Terminating(occupant):
		return true
	case occupant.Spec.VolumeName == "" && w.Now.Sub(w.Since) > w.Waits.Usual:
		return true // It may be kept until its disk comes, which may be never.
	}
	// The occupant's own plan says whether it stays until a person acts.
	its := &plan.World{Name: l.VolumeOf(occupant), UpperCluster: w.UpperCluster, LowerCluster: w.LowerCluster}
	l.r.Aside(func() {
		if l.objects(its); its.Record == nil && its.Lower != nil && its.Claim != nil {
			l.provisioning(its)
		}
	})
	if its.Refusals = nil; its.Lower == nil || its.Lower.UID != occupant.UID {
		return !record.Terminating(occupant) // It is a stray, and so an orphan.
	}
	return plan.StateOf(its).KeepsItsName()
}
