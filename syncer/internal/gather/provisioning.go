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
		w.StaticMatch = l.hasVolumeFor(plan.TheUpperVolume, w.Claim, passedOn || plan.ClassWaits(w.UpperClass))
	}
	if l.source(w); w.Lower != nil {
		l.lowerMatch(w)
	}
}

func (l look) lowerMatch(w *plan.World) {
	if spec := &w.Lower.Spec; spec.VolumeName == "" && (spec.Selector != nil || plan.DataSourceOf(spec) != nil) {
		w.LowerMatch = l.hasVolumeFor(plan.TheLowerVolume, w.Lower.PersistentVolumeClaim, false)
	}
}

// hasVolumeFor reports whether a free volume fits a claim. With reservedOnly, it must name the claim.
func (l look) hasVolumeFor(kind plan.Objects, claim *pvc, reservedOnly bool) bool {
	free := slices.Concat(
		loop.Find[*pv](l.r, kind, freeOfClass(volumehelper.GetPersistentVolumeClaimClass(claim))),
		loop.Find[*pv](l.r, kind, reservedFor(cache.MetaObjectToName(claim))))
	free = slices.DeleteFunc(free, func(v *pv) bool { return !volumehelper.CheckAccessModes(claim, v) })
	match, _ := volumehelper.FindMatchingVolume(claim, free, nil, nil, reservedOnly, true) // The lower cluster reports a bad selector.
	return match != nil
}
