package finalizer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"
)

// sweepPasses bounds how often a sweep lists again for objects that changed under it or await a blocker's answer.
const sweepPasses = 10

// SweepOptions configures [Guard.Sweep].
type SweepOptions struct {
	// DryRun reports what a sweep would do if every cleanup succeeded. It asks blockers, but writes nothing, runs no
	// cleanup and records no Event.
	DryRun bool

	// Force removes the finalizer from terminating objects too, without blockers or cleanups.
	Force bool

	// Namespaces are listed one by one. The default is one list of all.
	Namespaces []string
}

// SweepResult is what a sweep did, or would do. Both lists are sorted by key.
type SweepResult struct {
	// Removed are the objects that lost the finalizer.
	Removed []cache.ObjectName
	// Held are the objects that still have it. Since is zero for a live one, whose write failed.
	Held []HeldObject
}

// Sweep removes the finalizer, under its present and former names, from every object that list returns, whatever the
// selector says. It is for uninstalling: first stop every other guard of this finalizer. This one may go on running if
// it is ReleaseOnly, since its own attempts at an object take turns.
//
// A live object just loses the finalizer. A terminating one is released as by [Guard.Reconcile], so it may stay held,
// which is not an error. A failure on one object does not stop the sweep, and the result is valid beside an error.
func (g *Guard[T]) Sweep(ctx context.Context, list ListFunc, options SweepOptions) (SweepResult, error) {
	if list == nil {
		return SweepResult{}, errors.New("finalizer: the list function is nil")
	}
	removed := map[cache.ObjectName]bool{}
	held, err := g.sweep(ctx, list, options, removed)

	result := SweepResult{Removed: slices.SortedFunc(maps.Keys(removed), compareKeys), Held: held}
	slices.SortFunc(result.Held, func(a, b HeldObject) int { return compareKeys(a.Key, b.Key) })
	var errs []error
	if err != nil {
		errs = append(errs, fmt.Errorf("finalizer: sweep %s: %w", g.name, err))
	}
	for _, h := range result.Held {
		errs = append(errs, h.Err)
	}
	return result, errors.Join(errs...)
}

func (g *Guard[T]) sweep(ctx context.Context, list ListFunc, options SweepOptions, removed map[cache.ObjectName]bool) ([]HeldObject, error) {
	var held []HeldObject
	for pass := 1; ; pass++ {
		// Listing ends before writing begins, so that slow cleanups cannot outlast the list's continue token.
		var objects []T
		if err := eachListed(ctx, list, namespacesToList(options.Namespaces), func(obj T) error {
			if g.has(obj) && (!options.DryRun || !removed[cache.MetaObjectToName(obj)]) {
				objects = append(objects, obj)
			}
			return nil
		}); err != nil {
			return held, err
		}

		held = nil
		var again bool
		var wait time.Duration
		for _, obj := range objects {
			if err := ctx.Err(); err != nil {
				return held, err
			}
			h := HeldObject{Key: cache.MetaObjectToName(obj), UID: obj.GetUID()}
			if obj.GetDeletionTimestamp() != nil {
				h = newHeld(obj, g.options.Clock.Now())
			}
			if h.Outcome, h.Err = g.sweepOne(ctx, obj, options); h.State == Released {
				removed[h.Key] = true
				continue
			}
			delete(removed, h.Key)
			held = append(held, h)
			if errors.Is(h.Err, errOutdated) {
				again = true
			} else if undecided(h.Outcome, h.Err) {
				again, wait = true, max(wait, min(h.RetryAfter, maxGap))
			}
		}
		if !again || pass == sweepPasses {
			return held, nil
		}
		if wait > 0 {
			select {
			case <-g.options.Clock.After(wait):
			case <-ctx.Done(): // The next list reports it.
			}
		}
	}
}

func (g *Guard[T]) sweepOne(ctx context.Context, obj T, options SweepOptions) (Outcome, error) {
	careful := obj.GetDeletionTimestamp() != nil && !options.Force
	switch {
	case careful && !options.DryRun:
		return g.Reconcile(ctx, obj)
	case !careful && options.DryRun:
		return Outcome{State: Released}, nil
	}
	key := cache.MetaObjectToName(obj)
	unlock, err := g.takeTurn(ctx, key)
	if err != nil {
		return Outcome{State: Protected}, g.about(key, err)
	}
	defer unlock()
	if !options.DryRun {
		_, outcome, err := g.release(ctx, obj)
		return outcome, g.about(key, err)
	}
	if hold, err := g.askBlockers(ctx, obj); err != nil || hold.holds() {
		return Outcome{Blocked, hold}, g.about(key, err)
	}
	return Outcome{State: Released}, nil
}
