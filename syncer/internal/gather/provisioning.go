package gather

import (
	"slices"

	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// provisioning adds what is needed to make a lower claim or an upper volume.
func (l look) provisioning(w *plan.World) {
	w.UpperClass = l.class(plan.TheUpperClass, volumehelper.GetPersistentVolumeClaimClass(w.Claim))
	w.Placement = l.placementOf(w.Claim)
	// Waiting for the binder to pass every claim on to a provisioner would cost each a round trip.
	passedOn := w.Lower != nil || w.Placement != plan.Unplaced || w.Claim.Annotations[volumehelper.AnnStorageProvisioner] != ""
	if w.Volume == nil && w.Claim.Spec.VolumeName == "" {
		w.StaticMatch = anyFits(l.volumesFor(plan.TheUpperVolume, w.Claim), w.Claim, passedOn || plan.ClassWaits(w.UpperClass))
	}
	if l.source(w); w.Lower != nil {
		l.lowerMatch(w)
	}
}

func (l look) lowerMatch(w *plan.World) {
	claim := w.Lower.PersistentVolumeClaim
	if claim.Spec.VolumeName != "" || claim.Spec.Selector == nil && plan.DataSourceOf(&claim.Spec) == nil {
		return
	}
	volumes := l.volumesFor(plan.TheLowerVolume, claim)
	if claim.Spec.Selector == nil {
		// The claim's own new disk is no free volume. Taking it for one would have the placeholder made again, twice.
		volumes = slices.DeleteFunc(volumes, func(v *pv) bool { return w.Lower.ID().Is(v.Spec.ClaimRef) })
	}
	w.LowerMatch = anyFits(volumes, claim, false)
}

// volumesFor returns the volumes that are free and of a claim's class, or that name the claim.
func (l look) volumesFor(kind plan.Objects, claim *pvc) []*pv {
	return slices.Concat(
		loop.Find[*pv](l.r, kind, freeOfClass(volumehelper.GetPersistentVolumeClaimClass(claim))),
		loop.Find[*pv](l.r, kind, reservedFor(cache.MetaObjectToName(claim))))
}

// anyFits reports whether the binder could give a claim one of the volumes. With reservedOnly, it must name the claim.
func anyFits(volumes []*pv, claim *pvc, reservedOnly bool) bool {
	volumes = slices.DeleteFunc(volumes, func(v *pv) bool { return !volumehelper.CheckAccessModes(claim, v) })
	match, _ := volumehelper.FindMatchingVolume(claim, volumes, nil, nil, reservedOnly, true) // The lower cluster reports a bad selector.
	return match != nil
}
