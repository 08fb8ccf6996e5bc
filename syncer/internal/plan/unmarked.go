package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planLabelLost puts our label back. The UID says that the claim is ours, and its record still names its holders.
func planLabelLost(w *World) Decision {
	return PatchClaim(RelabelLowerClaim, w.Unmarked, func(c *pvc) { metav1.SetMetaDataLabel(&c.ObjectMeta, record.LabelOwner, w.Owner) }).In(Pending).
		Tell(ReasonRecovered, "lower claim %s had lost the label of %q, and has it again", w.Record.LowerClaim.ObjectName(), w.Owner)
}

// planLowerUnmarked waits for consent from below: with its record, the claim has lost the list of its holders.
func planLowerUnmarked(w *World) Decision {
	name := w.Record.LowerClaim.ObjectName()
	if owner := record.OwnerOf(w.Unmarked); owner != "" && (owner != w.Owner || w.Unmarked.Annotations[record.AnnUpperVolume] != "") {
		return lost(w, "lower claim "+name.String()+" now serves another upper volume")
	}
	return Resting(Pending).Warn(ReasonNameTaken,
		"lower claim %s still has this claim's disk, and has lost the marks of %q: to use it again, run in the lower cluster: %s", name, w.Owner, w.offerCommand(name))
}
