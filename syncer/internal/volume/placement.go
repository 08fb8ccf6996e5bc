package volume

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Placer is package placement's controller, which describes these calls.
type Placer interface {
	PodOf(plan.Standing) plan.Pod
	Forget(volume string)
	Changed(volume string, claim *pvc)
	HandBack(context.Context, plan.Standing, plan.Decision) error
	Served(class string)
	RoomShownFor(class string) time.Duration
}

// placementOf says where the upper scheduler wants a claim, or which syncer has taken it.
func (c *Controller) placementOf(claim *pvc) plan.Placement {
	server, _ := record.ServerOf(claim)
	switch node := plan.SelectedNode(claim); {
	case node == "" && server == "":
		return plan.Unplaced
	case node != "" && !c.Nodes.Exists(node):
		return plan.PlacedOnMissingNode
	case c.Nodes.Has(node), node == "" && server == c.Owner:
		return plan.PlacedHere
	}
	return plan.PlacedElsewhere
}

// The calls below are those of placement.Volumes.

// Standing describes a volume from the caches.
func (c *Controller) Standing(volume string, claim cache.ObjectName) plan.Standing {
	look := c.newPass(volume)
	look.peeking, look.claimHint = true, claim
	return look.gather().Standing()
}

// Unbound lists the unbound upper claims of a class.
func (c *Controller) Unbound(class string) []*pvc {
	return c.upper.Claims.ByIndex(indexUnboundClaims, class)
}

// HasUnfilled reports whether an upper namespace has an unbound claim with a data source, of a class that is served.
func (c *Controller) HasUnfilled(namespace string) bool {
	return slices.ContainsFunc(c.upper.Claims.ByIndex(indexUnboundClaims, withSourceIn(namespace)), c.Serves)
}

// Reconsider queues a volume, because something has changed that no informer here shows.
func (c *Controller) Reconsider(volume string) { c.tracker.enqueue(volume, true, nil) }

// HandedBack notes that a volume's claim has gone back with another.
func (c *Controller) HandedBack(volume string) {
	c.tracker.enqueue(volume, true, func(tr *track) { tr.NoteHandBack() })
}
