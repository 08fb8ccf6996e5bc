package inspect

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// diagnose says what a claim waits for. w is nil if the lower cluster was not read, or no syncer has taken the claim.
func (p *pair) diagnose(d *Description, w *plan.World) (waitsFor string, next Advice) {
	claim, c := d.UpperClaim, d.Summary
	switch {
	case record.Terminating(claim):
		return "its pods to end, since it is being deleted", look(Upper, claim, "See which pods still use it.")
	case w != nil && madeElsewhere(w):
		return fmt.Sprintf("unknown: its volume was made in the lower cluster whose kube-system has the UID %s, and this is another",
				w.Record.LowerCluster),
			advise("Look in the lower cluster of %q. If the syncer itself has been given this one, correct its kubeconfig.", c.Owner)
	case c.State == Damaged:
		return fmt.Sprintf("a record that can be read: %v", p.damage(d, w)),
			advise("Restore that annotation from a backup, or use the release that wrote it. " +
				"Nothing about this claim is changed meanwhile.")
	case c.State == Retired:
		return "a syncer: " + c.Owner + " has let go of it", advise("To serve it again, run the syncer of %q with --reinstate.", c.Owner)
	case c.State == Lost && (d.UpperVolume == nil || !record.IDOf(claim).Is(d.UpperVolume.Spec.ClaimRef)):
		return "upper volume " + claim.Spec.VolumeName + ", which is gone or names another claim",
			look(Upper, claim, "Do not delete this claim. If its lower claim still exists, a running syncer mends the volume. If not, "+
				"restore the volume from a backup.")
	case c.State == Lost:
		return diagnoseLoss(d, w)
	case w != nil && w.Unmarked != nil && w.InUse():
		return diagnoseUnmarked(d, w)
	case d.LowerClaim != nil && record.Terminating(d.LowerClaim):
		return "lower claim " + nameOf(d.LowerClaim) + " to go, which somebody has deleted",
			look(Lower, d.LowerClaim, "Leave its finalizers alone. The syncer makes it again once no lower pod uses it, "+
				"if the disk is kept: to be sure of that, set the upper volume to Retain.").
				retain(d.UpperVolume)
	case c.State == Pending:
		return p.diagnosePending(d)
	case w != nil && w.Record != nil && w.Lower == nil:
		return "the syncer to make its lower claim again",
			look(Upper, claim, "Check that the syncer of %q runs, and see the claim's Events.", c.Owner)
	case c.State == BoundWithoutDisk && d.LowerClaim != nil:
		return "a lower pod to be scheduled, for which the disk is made",
			look(Lower, d.LowerClaim, "If a pod uses it already, see why the lower cluster makes no disk.")
	case c.State == BoundWithoutDisk:
		return "a lower pod to be scheduled, for which the disk is made",
			look(Upper, claim, "If a pod uses it already, see the warnings from below.")
	case claim.Spec.Resources.Requests.Storage().Cmp(c.Size) > 0:
		return "a resize to " + claim.Spec.Resources.Requests.Storage().String(), look(Upper, claim, "See how far it is.")
	case w != nil && w.Record != nil && w.Shared():
		return "", advise("Upper cluster %v holds this disk too, so it outlives this claim. Once that cluster is gone for good, "+
			"run the syncer with --drop-holder to list what it holds.",
			w.Holders().Without(w.UpperCluster).Clusters())
	}
	return "", Advice{}
}

func (p *pair) damage(d *Description, w *plan.World) error {
	if w != nil {
		return w.Damage
	}
	_, err := p.records.UpperVolume(d.UpperVolume)
	return err
}

func (p *pair) diagnosePending(d *Description) (string, Advice) {
	claim := d.UpperClaim
	class := p.upper.classes.named(volumehelper.GetPersistentVolumeClaimClass(claim))
	switch {
	case d.UpperVolume != nil:
		return "the upper binder, to bind it to volume " + d.UpperVolume.Name, look(Upper, claim, "If this lasts, see why.")
	case d.LowerClaim != nil && d.LowerVolume == nil:
		return "the lower cluster, to give lower claim " + nameOf(d.LowerClaim) + " a disk",
			look(Lower, d.LowerClaim, "If this lasts, see why.")
	case d.LowerClaim != nil:
		return "the syncer, to make its upper volume",
			look(Upper, claim, "If this lasts, check that the syncer of %q runs, and see the claim's Events.", d.Summary.Owner)
	case claim.Spec.VolumeName == "" && plan.ClassWaits(class) && plan.SelectedNode(claim) == "":
		return "a pod that uses it to be scheduled",
			look(Upper, claim, "If there is such a pod, it is listed under Used By. Its Events say why it has no node.")
	}
	return "a syncer, to make its disk and its volume",
		look(Upper, claim,
			"If this lasts and no Event says why, check that a syncer runs that serves its class, its namespace and its node.")
}

// diagnoseLoss suggests an offer only for a claim that has this volume's marks. Any other, even of the recorded name,
// may be a stranger's.
func diagnoseLoss(d *Description, w *plan.World) (string, Advice) {
	c := d.Summary
	to := cache.MetaObjectToName(d.UpperClaim)
	waitsFor := "its disk: " + cmp.Or(d.UpperVolume.Annotations[record.AnnLost], "the lower cluster no longer has it")
	var restored []*pvc
	if w != nil {
		restored = slices.Clone(w.Duplicates)
		for _, stray := range w.Strays {
			restored = append(restored, stray.PersistentVolumeClaim)
		}
	}
	restored = slices.DeleteFunc(restored, func(lower *pvc) bool { return lower.Namespace != c.LowerNamespace || !offerable(lower) })
	if len(restored) == 1 {
		return waitsFor, advise("Lower claim %s has this volume's marks, as if restored. If it has the data, offer it.",
			nameOf(restored[0])).offer(restored[0], c.Owner, to)
	}
	next := advise("Do not delete this claim. Restore its data into a claim in lower namespace %s, and annotate that with %s=%s. "+
		"This shows which disk it had.",
		c.LowerNamespace, record.AnnOffer, record.Offer{Owner: c.Owner, To: to})
	return waitsFor, next.run(Upper, "get", "pv", d.UpperVolume.Name, "-o", `jsonpath={.metadata.annotations.tandem\.internal/record}`)
}

func diagnoseUnmarked(d *Description, w *plan.World) (string, Advice) {
	if w.UnmarkedInDoubt() {
		return "consent from below: lower claim " + nameOf(w.Unmarked) + " is not offered to this claim",
			look(Lower, w.Unmarked, "It may hold somebody else's data. Ask whoever keeps it for a new offer, or delete this claim.")
	}
	return "consent from below: lower claim " + nameOf(w.Unmarked) + " has lost the syncer's marks",
		advise("It is still the claim that was made for this one. Offer it again.").offer(w.Unmarked, w.Owner,
			cache.MetaObjectToName(d.UpperClaim))
}

func nameOf(claim *pvc) string { return cache.MetaObjectToName(claim).String() }

// madeElsewhere reports whether the lower cluster is another than the volume's own, and has nothing of it. That says
// more about the caller's kubeconfig than about the disk.
func madeElsewhere(w *plan.World) bool {
	return w.Record != nil && record.OtherCluster(w.Record.LowerCluster, w.LowerCluster) &&
		w.Lower == nil && w.Unmarked == nil && len(w.Strays)+len(w.Duplicates) == 0
}
