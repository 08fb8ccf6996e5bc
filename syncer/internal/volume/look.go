package volume

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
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

// look reads the caches, and leaves no trace.
func (c *Controller) look() *loop.Reader { return loop.Look(c.clusters, c.Clock.Now()) }

// world gathers a volume's world. claim leads to its claim if nothing else does.
func (c *Controller) world(r *loop.Reader, volume string, claim cache.ObjectName) *plan.World {
	tr, _ := c.tracks.Recall(volume)
	w := &plan.World{Name: volume, Memory: tr.Memory, UpperCluster: c.upper.ID(), LowerCluster: c.lower.ID()}
	w.ClaimName = cmp.Or(claim, w.ClaimName)
	w.Quarantined, w.LowerRestored = c.lower.Restores()
	if c.World(r, w); w.Placement == plan.PlacedElsewhere {
		server, _ := record.ServerOf(w.Claim)
		w.ServerRuns = c.lower.PeerRuns(server)
	}
	return w
}

// The calls below are those of placement.Volumes.

// Standing describes a volume from the caches.
func (c *Controller) Standing(volume string, claim cache.ObjectName) plan.Standing {
	return c.world(c.look(), volume, claim).Standing()
}

// Unbound lists the unbound upper claims of a class.
func (c *Controller) Unbound(class string) []*pvc {
	return loop.Find[*pvc](c.look(), plan.TheUpperClaim, gather.Unbound(class))
}

// HasUnfilled reports whether an upper namespace has an unbound claim with a data source, of a class that is served.
func (c *Controller) HasUnfilled(namespace string) bool {
	return slices.ContainsFunc(loop.Find[*pvc](c.look(), plan.TheUpperClaim, gather.WithSourceIn(namespace)), c.Serves)
}

// Reconsider queues a volume, because something has changed that no informer here shows.
func (c *Controller) Reconsider(volume string) { c.tracks.Enqueue(volume, true, nil) }

// HandedBack notes that a volume's claim has gone back with another.
func (c *Controller) HandedBack(volume string) {
	c.tracks.Enqueue(volume, true, func(tr *track) { tr.NoteHandBack() })
}
