package volume

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Orphan is syncer.Orphan.
type Orphan struct {
	UpperVolume string
	LowerClaim  cache.ObjectName
	LowerVolume string
	Since       time.Time
}

// Orphans lists the present orphans, from the caches, in the order of their upper volumes.
func (c *Controller) Orphans() []Orphan {
	all := append(c.tracker.orphanedClaims(), c.orphanedDisks()...)
	slices.SortFunc(all, func(a, b Orphan) int {
		return cmp.Or(cmp.Compare(a.UpperVolume, b.UpperVolume), cmp.Compare(a.LowerVolume, b.LowerVolume), cmp.Compare(a.LowerClaim.Name, b.LowerClaim.Name))
	})
	return all
}

// orphanedDisks lists the lower volumes that we retained and that no upper volume leads to any more.
func (c *Controller) orphanedDisks() (orphans []Orphan) {
	select {
	case <-c.ready:
	default:
		return nil // Every upper volume would seem to be missing.
	}
	for _, disk := range c.lower.Volumes.ByIndex(indexLooseDisks, looseOfOwner(c.Owner)) {
		stored, _ := c.records.Disk(disk)
		if stored == nil || stored.Projected || !stored.LowerClaim.Is(disk.Spec.ClaimRef) || record.Terminating(disk) {
			continue
		}
		name := stored.UpperVolume
		if volume := c.upper.Volumes.Get(cluster.Named(name)); volume != nil && record.OwnerOf(volume) == c.Owner {
			if upper, _ := c.records.UpperVolume(volume); upper != nil && (upper.LowerVolume.Is(disk) || upper.LowerClaim == stored.LowerClaim) {
				continue
			}
		}
		orphan := Orphan{UpperVolume: name, LowerVolume: disk.Name}
		if since := disk.Status.LastPhaseTransitionTime; since != nil {
			orphan.Since = since.Time
		}
		orphans = append(orphans, orphan)
	}
	return orphans
}

// sweepOrphans has the orphans looked at again, now and then, and reports those that no reconcile does.
func (c *Controller) sweepOrphans(ctx context.Context) {
	ticker := c.Clock.NewTicker(c.OrphanInterval)
	defer ticker.Stop()
	reported := c.events.NewReport()
	var braked bool
	for {
		var present []engine.Event
		report := func(o Orphan, format string, args ...any) {
			about := volumeRef(o.UpperVolume, c.upper.Volumes.Get(cluster.Named(o.UpperVolume)))
			present = append(present, engine.Warning(about, plan.ReasonOrphaned,
				"%s with the annotation %s. Deleting it gives up its data", fmt.Sprintf(format, args...), record.AnnOffer))
		}
		for _, o := range c.tracker.orphanedClaims() {
			c.tracker.enqueue(o.UpperVolume, false, nil)
			if c.tracker.recall(o.UpperVolume).state != plan.Orphaned {
				report(o, "lower claim %s was made for this volume, which records another: to use it, offer it", o.LowerClaim)
			}
		}
		for _, o := range c.orphanedDisks() {
			report(o, "lower volume %s was retained, and no upper volume of %q leads to it: to use it, reserve it for a new lower claim by name, and offer that", o.LowerVolume, c.Owner)
		}
		reported.Set(present)
		braking := c.deletionStopped()
		if braking && !braked {
			klog.FromContext(ctx).Info("Too many lower claims are orphans, so none is deleted: check that this is the right upper cluster", "maxOrphanShare", c.MaxOrphanShare)
		}
		braked = braking
		select {
		case <-ticker.C():
		case <-ctx.Done():
			return
		}
	}
}

func (c *Controller) deletionStopped() bool {
	return c.DeleteOrphansAfter > 0 && c.tracker.braking(c.MaxOrphanShare)
}

// noteOrphansLocked files a world's orphans.
func (t *tracker) noteOrphansLocked(w *plan.World, s plan.State) {
	var found []Orphan
	add := func(o Orphan) {
		o.UpperVolume, o.Since = w.Name, w.Now
		if i := slices.IndexFunc(t.orphans[w.Name], func(old Orphan) bool { return old.LowerClaim == o.LowerClaim }); i >= 0 {
			o.Since = t.orphans[w.Name][i].Since
		} else {
			t.wakeLocked(interest{plan.TheLowerClaim, o.LowerClaim}, nil) // A claim that waits for its name can take a spare one.
		}
		found = append(found, o)
	}
	var claims []*plan.LowerClaim
	switch {
	case s == plan.Orphaned && w.Lower != nil:
		claims = append(claims, w.Lower)
	case s == plan.Orphaned && w.Record != nil:
		add(Orphan{LowerVolume: w.Record.LowerVolume.Name}) // A restored upper volume that waits for its claim.
	}
	for _, stray := range w.Strays {
		claims = append(claims, stray.LowerClaim)
	}
	for _, claim := range claims {
		if !record.Terminating(claim) {
			add(Orphan{LowerClaim: claim.ID().ObjectName(), LowerVolume: claim.Spec.VolumeName})
		}
	}
	if t.orphans[w.Name] = found; len(found) == 0 {
		delete(t.orphans, w.Name)
	}
}

// isThereToStay reports whether a lower claim of a volume keeps its name until a person acts.
func (t *tracker) isThereToStay(volume string, claim cache.ObjectName) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	tr := t.tracks[volume]
	return tr != nil && tr.state.HoldsItsName() || slices.ContainsFunc(t.orphans[volume], func(o Orphan) bool { return o.LowerClaim == claim })
}

func (t *tracker) orphanedClaims() []Orphan {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(t.orphans))...)
}

func hasLiveLowerClaim(w *plan.World) bool { return w.Lower != nil && !record.Terminating(w.Lower) }

// noteGraceLocked starts or resets an orphan's grace period, and has it looked at again when that ends.
func (t *tracker) noteGraceLocked(w *plan.World, tr *track) {
	switch {
	case w.DeleteOrphansAfter == 0 || tr.state != plan.Orphaned || !hasLiveLowerClaim(w) || w.Shared() || w.OrphanKept():
		tr.graceBegan = time.Time{}
	case tr.graceBegan.IsZero():
		tr.graceBegan = w.Now
		t.queue.AddAfter(w.Name, w.DeleteOrphansAfter)
	}
}

// braking reports whether more than maxShare of the lower claims are orphans. What has not been reconciled yet counts
// as orphaned, or the first orphans after a start would be deleted before the share was known.
func (t *tracker) braking(maxShare float64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	unknown := t.byState[plan.Unknown]
	return t.byState[plan.Orphaned] > 0 && float64(t.byState[plan.Orphaned]+unknown) > maxShare*float64(t.counted+unknown)
}
