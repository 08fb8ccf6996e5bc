package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// marksLost reports whether the upper volume, which has no owner, is the one that we made for the lower claim. In a
// chain of clusters, a syncer of format version 1 overwrote the marks of the one below it.
func (w *World) marksLost() bool {
	if record.OwnerOf(w.Volume) != "" || w.Volume.Annotations[record.AnnRetiredBy] != "" ||
		w.Volume.Annotations[volumehelper.AnnDynamicallyProvisioned] != record.Provisioner {
		return false
	}
	own, listed := w.Holders().In(w.UpperCluster)
	return w.volumeIsHolder() || listed && own.Volume == "" && !w.Lower.Record.NeverHeld() && w.Nodes.pin(w.Volume)
}

func planMarksLost(w *World) Decision {
	stored := record.UpperVolume{UpperCluster: w.UpperCluster, LowerCluster: w.LowerCluster, LowerClaim: w.Lower.ID(), UpperClaimUID: w.Lower.Record.UpperClaim.UID}
	if w.ForeignRecord != nil {
		stored = *w.ForeignRecord
	}
	return PatchVolume(RemarkUpperVolume, w.Volume, func(v *pv) { stored.Mark(&v.ObjectMeta, w.Owner) }).In(Pending).
		Tell(ReasonRecovered, "volume %s had lost the marks of %q, and has them again", w.Name, w.Owner)
}

// planLabelLost puts our label back. The UID says that the claim is ours, and its record still names its holders.
func planLabelLost(w *World) Decision {
	return PatchClaim(RelabelLowerClaim, w.Unmarked, func(c *pvc) { metav1.SetMetaDataLabel(&c.ObjectMeta, record.LabelOwner, w.Owner) }).In(Pending).
		Tell(ReasonRecovered, "lower claim %s had lost the label of %q, and has it again", w.Record.LowerClaim.ObjectName(), w.Owner)
}

// planLowerUnmarked waits for consent from below: with its record, the claim has lost the list of its holders.
func planLowerUnmarked(w *World) Decision {
	name := w.Record.LowerClaim.ObjectName()
	if w.lowerServesAnother() {
		return lost(w, "lower claim "+name.String()+" now serves another upper volume")
	}
	if w.UnmarkedInDoubt() {
		return Resting(Pending).Warn(ReasonNameTaken,
			"lower claim %s is not offered to this claim, and may hold somebody else's data: ask whoever keeps it for a new offer, or delete this claim", name)
	}
	return Resting(Pending).Warn(ReasonNameTaken,
		"lower claim %s still has this claim's disk, and has lost the marks of %q: to use it again, run in the lower cluster: %s", name, w.Owner, w.offerCommand(name))
}

// lowerServesAnother reports whether the recorded lower claim has the marks of another owner or upper volume.
func (w *World) lowerServesAnother() bool {
	if w.Unmarked == nil {
		return false
	}
	owner := record.OwnerOf(w.Unmarked)
	return owner != "" && (owner != w.Owner || w.Unmarked.Annotations[record.AnnUpperVolume] != "")
}

// UnmarkedInDoubt reports whether the recorded lower claim, which lacks our marks, may have other data than the volume's.
func (w *World) UnmarkedInDoubt() bool { return w.Record.Offered || w.Record.WrongDisk }
