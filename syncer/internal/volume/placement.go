package volume

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Capacity hears how the lower cluster does with the claims of an upper class.
type Capacity interface {
	Refused(class string)
	Served(class string)
	ShownFor(class string) time.Duration
}

// Placeholders has the disks of a pod's new claims made together.
type Placeholders interface {
	// GroupOf takes a claim that has its lower claim, and no upper volume.
	GroupOf(upper, lower *pvc) plan.Group
	// ClaimChanged is called after each look at a claim, and HandedBack once one has gone back to the scheduler.
	ClaimChanged(*pvc)
	HandedBack(*pvc)
}

// placementOf says where the upper scheduler wants a claim.
func (c *Controller) placementOf(claim *pvc) plan.Placement {
	switch node := plan.SelectedNode(claim); {
	case node == "":
		return plan.Unplaced
	case c.Nodes.Has(node):
		return plan.PlacedHere
	case c.Nodes.CannotTell(node):
		return plan.PlacedOnMissingNode
	}
	return plan.PlacedElsewhere
}

// affinity pins a volume to the virtual nodes.
func (c *Controller) affinity() *corev1.VolumeNodeAffinity {
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: c.Nodes.Requirements()}}}}
}

// Standing describes a claim from the caches, for the capabilities that place claims.
func (c *Controller) Standing(claim *pvc) plan.Standing {
	name := record.VolumeNameOf(claim)
	s := plan.Standing{Claim: claim, Placement: c.placementOf(claim), Waits: plan.ClassWaits(c.upper.Class(volumehelper.GetPersistentVolumeClaimClass(claim)))}
	s.New = claim.Spec.VolumeName == "" && c.Serves(claim) && !record.Terminating(claim) && c.upper.Volumes.Get(cluster.Named(name)) == nil
	for _, candidate := range c.lower.Claims.ByIndex(indexByUpperVolume, name) {
		// The volume's own reconcile reports a damaged record.
		if lower, _ := c.ours(candidate); lower != nil && lower.Record.UpperClaim == record.IDOf(claim) {
			s.New = s.New && !lower.Record.Holders.NameAVolume() // A restore of etcd has undone the binding, and the data is here.
			if !record.Terminating(lower) {
				s.Lower, s.LowerWaits = candidate, plan.ClassWaits(c.lower.Class(volumehelper.GetPersistentVolumeClaimClass(candidate)))
			}
		}
	}
	return s
}

// Returnable lists the new claims of an upper class that have chosen this lower cluster, and could go to another.
func (c *Controller) Returnable(class string) []*pvc {
	return slices.DeleteFunc(c.upper.Claims.ByIndex(indexUnboundClaims, class), func(claim *pvc) bool {
		s := c.Standing(claim)
		return !s.New || s.Placement != plan.PlacedHere
	})
}

// Reconsider has a claim looked at again, because something has changed that no informer here shows.
func (c *Controller) Reconsider(claim *pvc) { c.upperClaimChanged(claim, cluster.Present) }

// announce tells the capabilities of a step that has been taken.
func (p *pass) announce(w *plan.World, d plan.Decision) {
	if d.Step == plan.HandBack && p.Placeholders != nil {
		p.Placeholders.HandedBack(w.Claim)
	}
	switch {
	case p.Capacity == nil:
	case d.RefusedBelow():
		p.Capacity.Refused(volumehelper.GetPersistentVolumeClaimClass(w.Claim))
	case d.Step == plan.CreateUpperVolume:
		p.Capacity.Served(volumehelper.GetPersistentVolumeClaimClass(w.Claim))
	}
}
