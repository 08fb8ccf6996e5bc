package gather

import (
	"cmp"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// objects finds the two volumes, the claims and the offers.
func (l look) objects(w *plan.World) {
	w.Settings, w.Attempts, w.Since = l.Settings, l.r.Attempts, cmp.Or(w.Since, l.r.Now)
	l.upperVolume(w)
	l.lowerClaims(w)
	l.lowerVolume(w)
	l.upperClaim(w)
	l.offers(w)
	w.ForPod = w.ForPod && w.Claim != nil
	if w.Record == nil || w.Record.LowerVolume.Name == "" {
		w.Nodes = plan.VirtualNodes{Requirements: l.Nodes.Requirements(), Registered: l.Nodes.Registered()}
	}
	if w.Record == nil && w.Lower != nil && w.Lower.Record.Class != nil {
		w.UpperClass = l.class(plan.TheUpperClass, *w.Lower.Record.Class)
	}
}

func (l look) upperVolume(w *plan.World) {
	switch w.Volume = loop.Get[*pv](l.r, plan.TheUpperVolume, named(w.Name)); {
	case w.Volume == nil:
	case record.OwnerOf(w.Volume) == w.Owner:
		if w.Record, w.Damage = l.Records.UpperVolume(w.Volume); record.Terminating(w.Volume) {
			observed := loop.Observed[*pv](l.r, plan.TheUpperVolume, named(w.Name))
			w.DeletePending = observed == nil || !record.Terminating(observed)
		}
	case w.Volume.Annotations[record.AnnRecord] != "" && !record.HasOldDiskMarks(w.Volume):
		w.ForeignRecord, _ = l.Records.UpperVolume(w.Volume) // Its owner reports a damaged record.
	}
}

func (l look) upperClaim(w *plan.World) {
	name := w.ClaimName
	switch {
	case (w.Record != nil || w.Lower == nil) && w.Volume != nil && w.Volume.Spec.ClaimRef != nil:
		name = record.NameIn(w.Volume.Spec.ClaimRef)
	case w.Record != nil:
		return
	case w.Lower != nil && !l.firstClaimIsBack(w):
		name = w.Lower.Record.UpperClaim.ObjectName()
	}
	if name.Namespace != "" && name.Name != "" {
		w.Claim = loop.Get[*pvc](l.r, plan.TheUpperClaim, name)
	}
}

// firstClaimIsBack reports whether the claim that the volume is named after waits for it again, though the lower claim
// was made for a later one of another name. That takes a restore of etcd.
func (l look) firstClaimIsBack(w *plan.World) bool {
	if w.Volume != nil || w.ClaimName == w.Lower.Record.UpperClaim.ObjectName() {
		return false
	}
	claim := l.peekClaim(w.ClaimName)
	return claim != nil && claim.Spec.VolumeName == "" && record.VolumeNameOf(claim) == w.Name
}
