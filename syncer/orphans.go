package syncer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Orphan is something of ours that nothing in the upper cluster accounts for.
type Orphan struct {
	// UpperVolume is the upper volume that it was made for.
	UpperVolume string
	// LowerClaim is zero if only a retained lower volume is left. Such an orphan is never deleted.
	LowerClaim cache.ObjectName
	// LowerVolume is empty if there is no disk.
	LowerVolume string
	// Since is when this syncer found the lower claim orphaned, or when the lower volume was released.
	Since time.Time
}

// Orphans lists the present orphans, from the caches, in the order of their upper volumes.
func (s *Syncer) Orphans() []Orphan {
	all := append(s.tracker.orphanedClaims(), s.orphanedDisks()...)
	slices.SortFunc(all, func(a, b Orphan) int {
		return cmp.Or(cmp.Compare(a.UpperVolume, b.UpperVolume), cmp.Compare(a.LowerVolume, b.LowerVolume), cmp.Compare(a.LowerClaim.Name, b.LowerClaim.Name))
	})
	return all
}

// orphanedDisks lists the lower volumes that we retained and that no upper volume leads to any more.
func (s *Syncer) orphanedDisks() (orphans []Orphan) {
	select {
	case <-s.ready:
	default:
		return nil // Every upper volume would seem to be missing.
	}
	for _, disk := range s.lowerVolumes.byIndex(indexLooseDisks, looseOfOwner(s.options.Owner)) {
		record, _ := readRecord[diskRecord](disk)
		if record == nil || record.Projected || !record.LowerClaim.is(disk.Spec.ClaimRef) || terminating(disk) {
			continue
		}
		name := disk.Annotations[annUpperVolume]
		if volume := s.upperVolumes.get(clusterScoped(name)); volume != nil && ownerOf(volume) == s.options.Owner {
			if upper, _ := readRecord[volumeRecord](volume); upper != nil && (upper.LowerVolume.is(disk) || upper.LowerClaim == record.LowerClaim) {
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
func (s *Syncer) sweepOrphans(ctx context.Context) {
	<-s.ready
	ticker := s.options.Clock.NewTicker(s.options.OrphanInterval)
	defer ticker.Stop()
	var reported sets.Set[string]
	var braked bool
	for {
		present := sets.New[string]()
		report := func(o Orphan, format string, args ...any) {
			message := fmt.Sprintf(format, args...) + ": delete it when its data is no longer needed"
			if present.Insert(message); !reported.Has(message) {
				s.recorder.Event(volumeRef(o.UpperVolume, s.upperVolumes.get(clusterScoped(o.UpperVolume))), corev1.EventTypeWarning, reasonOrphaned, message)
			}
		}
		for _, o := range s.tracker.orphanedClaims() {
			s.tracker.enqueue(o.UpperVolume, false, nil)
			if s.tracker.recall(o.UpperVolume).state != stateOrphan {
				report(o, "lower claim %s was made for this volume, which records another", o.LowerClaim)
			}
		}
		for _, o := range s.orphanedDisks() {
			report(o, "lower volume %s was retained, and no upper volume of %q leads to it", o.LowerVolume, s.options.Owner)
		}
		reported = present
		braking := s.deletionStopped()
		if braking && !braked {
			klog.FromContext(ctx).Info("Too many lower claims are orphans, so none is deleted: check that this is the right upper cluster", "maxOrphanShare", s.options.MaxOrphanShare)
		}
		braked = braking
		select {
		case <-ticker.C():
		case <-ctx.Done():
			return
		}
	}
}

func (s *Syncer) deletionStopped() bool {
	return s.options.DeleteOrphansAfter > 0 && s.tracker.braking(s.options.MaxOrphanShare)
}

// noteOrphansLocked files a world's orphans, and has a new one looked at again for its grace period to start.
func (t *tracker) noteOrphansLocked(w *world, s state) {
	var found []Orphan
	add := func(o Orphan) {
		o.UpperVolume, o.Since = w.name, w.now
		if i := slices.IndexFunc(t.orphans[w.name], func(old Orphan) bool { return old.LowerClaim == o.LowerClaim }); i >= 0 {
			o.Since = t.orphans[w.name][i].Since
		} else {
			t.wakeLocked(interest{theLowerClaim, o.LowerClaim}, nil) // A claim that waits for its name can take a spare one.
			if s == stateOrphan && w.DeleteOrphansAfter > 0 {
				t.queue.AddAfter(w.name, w.DeleteOrphansAfter)
			}
		}
		found = append(found, o)
	}
	var claims []*lowerClaim
	switch {
	case s == stateOrphan && w.lower != nil:
		claims = append(claims, w.lower)
	case s == stateOrphan && w.record != nil:
		add(Orphan{LowerVolume: w.record.LowerVolume.Name}) // A restored upper volume that waits for its claim.
	}
	for _, stray := range w.strays {
		claims = append(claims, stray.lowerClaim)
	}
	for _, claim := range claims {
		if !terminating(claim) {
			add(Orphan{LowerClaim: idOf(claim.pvc).name(), LowerVolume: claim.Spec.VolumeName})
		}
	}
	if t.orphans[w.name] = found; len(found) == 0 {
		delete(t.orphans, w.name)
	}
}

// isThereToStay reports whether a lower claim of a volume keeps its name until a person acts.
func (t *tracker) isThereToStay(volume string, claim cache.ObjectName) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	tr := t.tracks[volume]
	return tr != nil && tr.state.holdsItsName() || slices.ContainsFunc(t.orphans[volume], func(o Orphan) bool { return o.LowerClaim == claim })
}

func (t *tracker) orphanedClaims() []Orphan {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(t.orphans))...)
}

func (t *tracker) orphanSince(name string) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if orphans := t.orphans[name]; len(orphans) > 0 {
		return orphans[0].Since
	}
	return time.Time{}
}

// braking counts what has not been reconciled yet as orphaned, or the first orphans after a start would slip through.
func (t *tracker) braking(maxShare float64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	unknown := t.byState[stateUnknown]
	return t.byState[stateOrphan] > 0 && float64(t.byState[stateOrphan]+unknown) > maxShare*float64(t.withLower+unknown)
}
