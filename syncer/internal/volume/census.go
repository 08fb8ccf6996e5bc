package volume

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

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

// census is what the reconciles have found, taken together. It is safe for concurrent use.
type census struct {
	mu      sync.Mutex
	orphans map[string][]Orphan
	// graceBegan has the orphans that only their grace period keeps.
	graceBegan map[string]time.Time
	// counted has the volumes that count for the share of orphans, if any are deleted: those that are one, or have a lower claim that
	// the upper cluster knows of. Any other, such as a projection on its way out, is no sign that the upper cluster is the right one.
	counted  sets.Set[string]
	progress plan.Progress
}

func newCensus() census {
	return census{orphans: map[string][]Orphan{}, graceBegan: map[string]time.Time{}, counted: sets.New[string]()}
}

// note files where a reconcile has ended, and reports whether an orphan's grace period has just begun.
func (c *census) note(w *plan.World, s plan.State) (graceBegan bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := s == plan.Orphaned || w.HasLiveLowerClaim() && (w.Volume != nil || w.Claim != nil)
	if counts && w.DeleteOrphansAfter > 0 {
		c.counted.Insert(w.Name)
	} else {
		c.counted.Delete(w.Name)
	}
	found := orphansIn(w, s)
	for i := range found {
		found[i].UpperVolume, found[i].Since = w.Name, w.Now
		for _, old := range c.orphans[w.Name] {
			if old.LowerClaim == found[i].LowerClaim {
				found[i].Since = old.Since
			}
		}
	}
	if c.orphans[w.Name] = found; len(found) == 0 {
		delete(c.orphans, w.Name)
	}
	if s != plan.Orphaned || !w.OnlyGraceKeepsOrphan() {
		delete(c.graceBegan, w.Name)
	} else if graceBegan = c.graceBegan[w.Name].IsZero(); graceBegan {
		c.graceBegan[w.Name] = w.Now
	}
	return graceBegan
}

func orphansIn(w *plan.World, s plan.State) (found []Orphan) {
	add := func(claim *plan.LowerClaim) {
		if !record.Terminating(claim) {
			found = append(found, Orphan{LowerClaim: claim.ID().ObjectName(), LowerVolume: claim.Spec.VolumeName})
		}
	}
	if s == plan.Orphaned && w.Lower != nil {
		add(w.Lower)
	} else if s == plan.Orphaned && w.Record != nil {
		found = append(found, Orphan{LowerVolume: w.Record.LowerVolume.Name}) // A restored upper volume that waits for its claim.
	}
	for _, stray := range w.Strays {
		add(stray.LowerClaim)
	}
	return found
}

func (c *census) orphanedClaims() []Orphan {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(c.orphans))...)
}

// braking reports whether more than maxShare of the lower claims are orphans. What has not been reconciled yet counts
// as orphaned, or the first orphans after a start would be deleted before the share was known.
func (c *census) braking(byState [plan.StateCount]int, maxShare float64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	orphaned, unknown := byState[plan.Orphaned], byState[plan.Unknown]
	return orphaned > 0 && float64(orphaned+unknown) > maxShare*float64(max(len(c.counted), orphaned)+unknown)
}

// noteProgress is told of each claim that gets its volume.
func (c *census) noteProgress(since, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress.Last = now; since.After(c.progress.Newest) {
		c.progress.Newest = since
	}
}

func (c *census) recall(volume string) (_ plan.Progress, graceBegan time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.progress, c.graceBegan[volume]
}
