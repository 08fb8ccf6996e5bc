package finalizer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/internal/informers"
)

// Object is a pointer to any API object: typed, unstructured or metadata only.
type Object interface {
	metav1.Object
	runtime.Object
}

// State is where an object stands with a guard.
type State string

// The states of an object.
const (
	// NotProtected is an object without the finalizer: not selected, deleted before it got it, or gone.
	NotProtected State = "NotProtected"
	// Protected is an object with the finalizer that waits for nothing: it is live, or its release failed.
	Protected State = "Protected"
	// Blocked is a terminating object that a blocker holds, or has not been able to call free.
	Blocked State = "Blocked"
	// CleanupPending is a terminating object with a cleanup that failed or said "not yet".
	CleanupPending State = "CleanupPending"
	// Released is a terminating object that has just lost the finalizer.
	Released State = "Released"
)

// Outcome is the result of one decision. For [Blocked], By and More say what blocks the object; for [CleanupPending],
// By is the cleanup's name. The caller must reconcile again after a positive RetryAfter.
type Outcome struct {
	State State
	Hold
}

// A Guard manages one finalizer on one kind. It starts no goroutine, and remembers only the terminating objects that it
// holds. It is safe for concurrent use. Its attempts at one terminating object take turns, those of a sweep included,
// so a blocker or cleanup must not call [Guard.Reconcile] for its own object.
type Guard[T Object] struct {
	name    string
	patch   PatchFunc[T]
	options Options[T]
	ledger  ledger
	turns   turns

	protections, releases, conflicts, failures atomic.Uint64
}

// New returns a guard for the finalizer called name, which must have a domain, as in "example.com/in-use".
func New[T Object](name string, patch PatchFunc[T], options Options[T]) (*Guard[T], error) {
	if patch == nil {
		return nil, errors.New("finalizer: the patch function or its client is nil")
	}
	if err := options.validate(name); err != nil {
		return nil, fmt.Errorf("finalizer: %w", err)
	}
	options.Blockers = slices.Clone(options.Blockers)
	options.Cleanups = slices.Clone(options.Cleanups)
	options.FormerNames = slices.Clone(options.FormerNames)
	if informers.IsNil(options.Clock) {
		options.Clock = clock.RealClock{}
	}
	if informers.IsNil(options.Recorder) {
		options.Recorder = nil
	}
	return &Guard[T]{name: name, patch: patch, options: options}, nil
}

// Reconcile takes obj one step: it protects a live object, or tries to release a terminating one. obj may come from a
// cache and is not modified, unless by the host's own functions.
//
// With an error, the outcome says where the object still stands, its RetryAfter is zero, and the caller retries with
// backoff. If obj was out of date, the error satisfies apierrors.IsConflict: decide again on a newer copy.
func (g *Guard[T]) Reconcile(ctx context.Context, obj T) (Outcome, error) {
	if informers.IsNil(obj) {
		return Outcome{State: NotProtected}, errors.New("finalizer: the object is nil")
	}
	key := cache.MetaObjectToName(obj)
	var outcome Outcome
	var err error
	switch {
	case obj.GetDeletionTimestamp() == nil:
		g.Forget(key) // A namesake may have been held.
		outcome.State, err = g.protect(ctx, obj)
	case g.has(obj):
		outcome, err = g.attempt(ctx, key, obj)
	default:
		g.Forget(key)
		outcome.State = NotProtected
	}
	if err == nil {
		return outcome, nil
	}
	if !errors.Is(err, errOutdated) {
		g.failures.Add(1)
	}
	return outcome, fmt.Errorf("finalizer: %s on %s: %w", g.name, key, err)
}

func (g *Guard[T]) protect(ctx context.Context, obj T) (State, error) {
	state := NotProtected
	if g.has(obj) {
		state = Protected
	}
	switch {
	case g.options.ReleaseOnly:
		return state, nil
	case state == Protected:
		if !slices.ContainsFunc(obj.GetFinalizers(), g.isFormer) {
			return state, nil
		}
	case g.options.Selector != nil:
		selected, err := contain(ctx, func() (bool, error) { return g.options.Selector(obj), nil })
		if err != nil {
			return state, fmt.Errorf("selector failed: %w", err)
		}
		if !selected {
			return state, nil
		}
	}
	gone, err := g.write(ctx, obj, append(g.others(obj), g.name))
	if err != nil {
		return state, fmt.Errorf("protect failed: %w", err)
	}
	if gone {
		return NotProtected, nil
	}
	g.protections.Add(1)
	return Protected, nil
}

// attempt tries to release obj in its turn, and records the result.
func (g *Guard[T]) attempt(ctx context.Context, key cache.ObjectName, obj T) (Outcome, error) {
	if err := g.turns.take(ctx, key); err != nil {
		return Outcome{State: Protected}, err
	}
	defer g.turns.end(key)
	// The entry comes first, so that a wake is not filtered out between a blocker's answer and its record.
	g.ledger.open(obj, g.options.Clock.Now())
	outcome, err := g.finalize(ctx, obj)
	if outcome.State == Released {
		g.Forget(key)
	} else {
		outcome.RetryAfter = soonest(outcome.RetryAfter, g.report(ctx, obj, outcome, err))
	}
	return outcome, err
}

func (g *Guard[T]) finalize(ctx context.Context, obj T) (Outcome, error) {
	if hold, err := g.askBlockers(ctx, obj); err != nil || hold.holds() {
		return Outcome{Blocked, hold}, err
	}
	if hold, err := g.runCleanups(ctx, obj); err != nil || hold.holds() {
		return Outcome{CleanupPending, hold}, err
	}
	// Live reads and cleanups take time, and a last look at the caches is free.
	if hold, err := g.askCaches(ctx, obj); err != nil || hold.holds() {
		return Outcome{Blocked, hold}, err
	}
	gone, err := g.write(ctx, obj, g.others(obj))
	if err != nil {
		return Outcome{State: Protected}, fmt.Errorf("release failed: %w", err)
	}
	if !gone {
		g.releases.Add(1)
	}
	return Outcome{State: Released}, nil
}

// soonest returns the earlier of two delays, of which zero means never. A negative b, as time.Until gives for a moment
// just past, means at once: reading it as "done" would release early.
func soonest(a, b time.Duration) time.Duration {
	if b < 0 {
		b = time.Millisecond
	}
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (g *Guard[T]) isFormer(name string) bool { return slices.Contains(g.options.FormerNames, name) }
func (g *Guard[T]) isOurs(name string) bool   { return name == g.name || g.isFormer(name) }
func (g *Guard[T]) has(obj T) bool            { return slices.ContainsFunc(obj.GetFinalizers(), g.isOurs) }

// others returns a copy of the finalizers that are not ours.
func (g *Guard[T]) others(obj T) []string {
	return slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), g.isOurs)
}

// contain calls a host's function and turns its panic into an error. The stack goes to the log, not into an Event.
func contain[V any](ctx context.Context, call func() (V, error)) (value V, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			klog.FromContext(ctx).Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
		}
	}()
	return call()
}
