package volume

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Orphans lists the present orphans, from the caches, in the order of their upper volumes.
func (c *Controller) Orphans() []Orphan {
	all := append(c.census.orphanedClaims(), c.orphanedDisks()...)
	slices.SortFunc(all, func(a, b Orphan) int {
		return cmp.Or(cmp.Compare(a.UpperVolume, b.UpperVolume), cmp.Compare(a.LowerVolume, b.LowerVolume),
			cmp.Compare(a.LowerClaim.Name, b.LowerClaim.Name))
	})
	return all
}

func (c *Controller) orphanedDisks() (orphans []Orphan) {
	select {
	case <-c.ready:
	default:
		return nil // Every upper volume would seem to be missing.
	}
	for _, disk := range c.OrphanedDisks(c.look()) {
		since := ptr.Deref(disk.Status.LastPhaseTransitionTime, metav1.Time{}).Time
		orphans = append(orphans, Orphan{UpperVolume: c.Records.OwnDisk(disk, c.Owner).UpperVolume, LowerVolume: disk.Name, Since: since})
	}
	return orphans
}

// sweepOrphans has the orphans looked at again, now and then, and reports those that no reconcile does.
func (c *Controller) sweepOrphans(ctx context.Context) {
	reported, braked := c.events.NewReport(), false
	engine.Every(ctx, c.Clock, c.OrphanInterval, nil, func() {
		var present []engine.Event
		report := func(o Orphan, format string, args ...any) {
			about := record.VolumeRef(o.UpperVolume, c.upper.Volumes.Get(cluster.Named(o.UpperVolume)))
			present = append(present, engine.Warning(about, plan.ReasonOrphaned,
				"%s with the annotation %s. Deleting it gives up its data", fmt.Sprintf(format, args...), record.AnnOffer))
		}
		for _, o := range c.census.orphanedClaims() {
			c.tracks.Enqueue(o.UpperVolume, false, nil)
			if _, state := c.tracks.Recall(o.UpperVolume); state != plan.Orphaned {
				report(o, "lower claim %s was made for this volume, which records another: to use it, offer it", o.LowerClaim)
			}
		}
		for _, o := range c.orphanedDisks() {
			report(o, "lower volume %s was retained, and no upper volume of %q leads to it: "+
				"to use it, reserve it for a new lower claim by name, and offer that", o.LowerVolume, c.Owner)
		}
		reported.Set(present)
		braking := c.deletionStopped()
		if braking && !braked {
			klog.FromContext(ctx).Info("Too many lower claims are orphans, so none is deleted: check that this is the right upper cluster",
				"maxOrphanShare", c.MaxOrphanShare)
		}
		braked = braking
	})
}

func (c *Controller) deletionStopped() bool {
	return c.DeleteOrphansAfter > 0 && c.census.braking(c.tracks.Counts(), c.MaxOrphanShare)
}
