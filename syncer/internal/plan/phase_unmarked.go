package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planUnmarked puts back the marks that somebody has removed, where what is left proves that the object is ours.
func planUnmarked(w *World) Decision {
	switch {
	case w.Record == nil:
		return remarkVolume(w)
	case w.Unlabelled:
		return relabelLowerClaim(w)
	}
	return protected(w, awaitConsent)
}

// marksLost reports whether the upper volume, which has no owner, is the one that we made for the lower claim. In a
// chain of clusters, a syncer of format version 1 overwrote the marks of the one below it.
func (w *World) marksLost() bool {
	ownerless := record.OwnerOf(w.Volume) == "" && w.Volume.Annotations[record.AnnRetiredBy] == ""
	madeByASyncer := w.Volume.Annotations[volumehelper.AnnDynamicallyProvisioned] == record.Provisioner
	own, listed := w.Holders().In(w.UpperCluster)
	holderUnrecorded := listed && own.Volume == "" && !w.Lower.Record.NeverHeld()
	return ownerless && madeByASyncer && (w.volumeIsHolder() || holderUnrecorded && w.Nodes.pin(w.Volume))
}

func remarkVolume(w *World) Decision {
	stored := record.UpperVolume{UpperCluster: w.UpperCluster, LowerCluster: w.LowerCluster, LowerClaim: w.Lower.ID(),
		UpperClaimUID: w.Lower.Record.UpperClaim.UID}
	if w.ForeignRecord != nil {
		stored = *w.ForeignRecord
	}
	return Edit(RemarkUpperVolume, w.Volume, func(v *pv) { stored.Mark(&v.ObjectMeta, w.Owner) }).In(Pending).
		Tell(ReasonRecovered, "volume %s had lost the marks of %q, and has them again", w.Name, w.Owner)
}

// relabelLowerClaim puts our label back. The UID says that the claim is ours, and its record still names its holders.
func relabelLowerClaim(w *World) Decision {
	return Edit(RelabelLowerClaim, w.Unmarked,
		func(c *pvc) { metav1.SetMetaDataLabel(&c.ObjectMeta, record.LabelOwner, w.Owner) }).In(Pending).
		Tell(ReasonRecovered, "lower claim %s had lost the label of %q, and has it again", w.Record.LowerClaim.ObjectName(), w.Owner)
}

// awaitConsent waits for consent from below: with its record, the claim has lost the list of its holders.
func awaitConsent(w *World) Decision {
	name := w.Record.LowerClaim.ObjectName()
	if w.lowerServesAnother() {
		return lost(w, servesAnother(w))
	}
	if w.UnmarkedInDoubt() {
		return Resting(Pending).Warn(ReasonNameTaken,
			"lower claim %s is not offered to this claim, and may hold somebody else's data: ask whoever keeps it for a new offer, "+
				"or delete this claim", name)
	}
	return Resting(Pending).Warn(ReasonNameTaken,
		"lower claim %s still has this claim's disk, and has lost the marks of %q: to use it again, run in the lower cluster: %s", name,
		w.Owner, w.offerCommand(name))
}
