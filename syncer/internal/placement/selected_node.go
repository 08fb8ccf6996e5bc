package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Every write of selected-node is in this file. Each carries the claim's version.

// HandBack takes a plan's step of that name, for the claim and for those that go back with it.
func (c *Controller) HandBack(ctx context.Context, s plan.Standing, d plan.Decision) error {
	// The claim itself comes last, so that its reconcile tries again if a write fails.
	for _, other := range c.groupOf(c.watch.Load(), s).GoBackWith(s) {
		if err := c.handBack(ctx, other.Claim, d.RefusedBelow()); err != nil {
			return err
		}
		c.Volumes.HandedBack(other.Volume)
		if d.Notice.Message != "" {
			c.say(other, corev1.EventTypeWarning, d.Notice.Reason,
				"it goes back to the scheduler with claim %s: %s", s.Claim.Name, d.Notice.Message)
		}
	}
	return c.handBack(ctx, s.Claim, d.RefusedBelow())
}

func (c *Controller) handBack(ctx context.Context, claim *pvc, refusedBelow bool) error {
	_, err := c.upper.Claims.Patch(ctx, claim, record.Diff(claim, record.HandBack), cluster.Deliver)
	if err == nil && refusedBelow && c.capacity != nil {
		c.pauseClass(volumehelper.GetPersistentVolumeClaimClass(claim))
	}
	return err
}

// handBackInOutage does not go through the volumes' reconciles, whose workers may be waiting for the lower cluster.
func (c *Controller) handBackInOutage(ctx context.Context, class string, outage error) (err error) {
	for _, claim := range c.Volumes.Unbound(class) {
		s := c.standingOf(claim)
		if !s.New || s.Placement != plan.PlacedHere || s.Home == plan.Here || s.DiskBegun || c.verdictOn(s).Stays {
			continue
		}
		if failed := c.handBack(ctx, s.Claim, false); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		c.say(s, corev1.EventTypeWarning, plan.ReasonUnreachable,
			"the lower cluster of %q does not answer, so the scheduler is asked to choose again: %v", c.Owner, outage)
	}
	return err
}

// steer takes claims from the node that the scheduler chose. The scheduler then gives up that attempt, and in the next lets
// the pod go only where its claims are.
func (c *Controller) steer(ctx context.Context, g Group) error {
	for _, s := range g.ToSteer() {
		node := c.nodeFor(g)
		if node == "" {
			return nil
		}
		if err := selectNode(ctx, c.upper, s.Claim, node); err != nil {
			return fmt.Errorf("steer claim %s: %w", s.Claim.Name, err)
		}
		c.say(s, corev1.EventTypeNormal, plan.ReasonSteered,
			"this claim is served behind node %s, because its data source or another claim of its pod is there", node)
	}
	return nil
}

// nodeFor returns the virtual node that a claim of the group has chosen, or else the first that suits its pod, or "".
func (c *Controller) nodeFor(g Group) string {
	for _, s := range g.claims {
		if s.New && s.Waits && s.Placement == plan.PlacedHere {
			return plan.SelectedNode(s.Claim)
		}
	}
	nodes := c.Nodes.Registered()
	if len(nodes) == 0 {
		return ""
	}
	suits := func(node *corev1.Node) bool {
		matches, _ := nodeaffinity.GetRequiredNodeAffinity(g.pod).Match(node) // The API server has checked the rules.
		return matches
	}
	if g.pod == nil {
		return nodes[0].Name
	}
	return nodes[max(slices.IndexFunc(nodes, suits), 0)].Name
}

// passNodeOn selects the placeholder's node for the claims that were left out of it, and returns the earliest time to do so
// again. A claim that has a selected node is provisioned, and never given a free volume.
func (c *Controller) passNodeOn(ctx context.Context, claims []plan.Standing, node string, notBefore time.Time) (next time.Time, _ error) {
	for _, s := range claims {
		if !s.FreeVolumeFits || plan.SelectedNode(s.Lower) != "" {
			continue
		}
		// A provisioner that has no room there takes the node off again at once.
		if c.Clock.Now().Before(notBefore) {
			return notBefore, nil
		}
		if err := selectNode(ctx, c.lower, s.Lower, node); err != nil {
			return notBefore, fmt.Errorf("select a node for lower claim %s: %w", s.Lower.Name, err)
		}
		next = c.Clock.Now().Add(c.Waits.Poll)
	}
	return next, nil
}

func selectNode(ctx context.Context, in *cluster.Cluster, claim *pvc, node string) error {
	patch := record.Diff(claim, func(c *pvc) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, volumehelper.AnnSelectedNode, node) })
	_, err := in.Claims.Patch(ctx, claim, patch, cluster.Deliver)
	return err
}

// say records an Event on a claim. Under the volume's key, it is forgotten when the volume is.
func (c *Controller) say(s plan.Standing, eventType, reason, format string, args ...any) {
	c.events.Say(s.Volume,
		engine.Event{About: *record.IDOf(s.Claim).Ref(), Type: eventType, Reason: reason, Message: fmt.Sprintf(format, args...)})
}
