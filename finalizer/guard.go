package finalizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/internal/keylock"
)

// Object is a pointer to any API object: typed, unstructured or metadata only.
type Object interface {
	metav1.Object
	runtime.Object
}

// State is where an object stands with a guard.
type State string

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
	turns   keylock.Map[cache.ObjectName]
	// kindMissing logs once that Options.Kind is needed.
	kindMissing sync.Once

	protections, releases, conflicts, failures atomic.Uint64
}

// New returns a guard for the finalizer called name. That should have a domain, as in "example.com/in-use". Custom
// resources also accept a name without one, so New refuses it only for the built-in types of k8s.io/api.
func New[T Object](name string, patch PatchFunc[T], options Options[T]) (*Guard[T], error) {
	if patch == nil {
		return nil, errors.New("finalizer: the patch function or its client is nil")
	}
	if err := cmp.Or(options.validate(name), options.Reasons.complete()); err != nil {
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
	return &Guard[T]{name: name, patch: patch, options: options, ledger: ledger{entries: map[cache.ObjectName]*entry{}}}, nil
}

// Reconcile takes obj one step: it protects a live object, or tries to release a terminating one. obj may come from a
// cache and is not modified, unless by the host's own functions.
//
// With an error, the outcome says where the object still stands, its RetryAfter is zero, and the caller retries with
// backoff. If obj was out of date, the error satisfies apierrors.IsConflict: decide again on a newer copy.
func (g *Guard[T]) Reconcile(ctx context.Context, obj T) (Outcome, error) {
	_, outcome, err := g.Step(ctx, obj)
	return outcome, err
}

// Step is [Guard.Reconcile] for a caller that goes on to write the object, and so needs its new version. It also returns
// the server's answer if the guard got one, even beside an error, and otherwise obj. After [Released] the object may
// be gone.
func (g *Guard[T]) Step(ctx context.Context, obj T) (latest T, outcome Outcome, err error) {
	if informers.IsNil(obj) {
		return obj, Outcome{State: NotProtected}, errors.New("finalizer: the object is nil")
	}
	key := cache.MetaObjectToName(obj)
	switch {
	case obj.GetDeletionTimestamp() == nil:
		g.Forget(key) // A namesake may have been held.
		latest, outcome.State, err = g.protect(ctx, obj)
	case g.has(obj):
		latest, outcome, err = g.attempt(ctx, key, obj)
	default:
		g.Forget(key)
		latest, outcome.State = obj, NotProtected
	}
	if err != nil && !errors.Is(err, errOutdated) {
		g.failures.Add(1)
	}
	return latest, outcome, g.about(key, err)
}

func (g *Guard[T]) about(key cache.ObjectName, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("finalizer: %s on %s: %w", g.name, key, err)
}

func (g *Guard[T]) protect(ctx context.Context, obj T) (T, State, error) {
	state := g.liveState(obj)
	switch {
	case g.options.ReleaseOnly:
		return obj, state, nil
	case state == Protected:
		if !slices.ContainsFunc(obj.GetFinalizers(), g.isFormer) {
			return obj, state, nil
		}
	case g.options.Selector != nil:
		selected, err := contain(ctx, func() (bool, error) { return g.options.Selector(obj), nil })
		if err != nil {
			return obj, state, fmt.Errorf("selector failed: %w", err)
		}
		if !selected {
			return obj, state, nil
		}
	}
	latest, gone, err := g.write(ctx, obj, append(g.others(obj), g.name))
	if err != nil {
		if errors.As(err, new(*undoneError)) {
			state = g.liveState(latest)
		}
		return latest, state, fmt.Errorf("protect failed: %w", err)
	}
	if gone {
		return latest, NotProtected, nil
	}
	g.protections.Add(1)
	return latest, Protected, nil
}

func (g *Guard[T]) liveState(obj T) State {
	if g.has(obj) {
		return Protected
	}
	return NotProtected
}

// attempt tries to release obj in its turn, and records the result.
func (g *Guard[T]) attempt(ctx context.Context, key cache.ObjectName, obj T) (T, Outcome, error) {
	unlock, err := g.takeTurn(ctx, key)
	if err != nil {
		return obj, Outcome{State: Protected}, err
	}
	defer unlock()
	// The entry comes first, so that a wake is not filtered out between a blocker's answer and its record.
	g.ledger.open(obj, g.options.Clock.Now())
	latest := obj
	outcome, err := g.prepare(ctx, obj)
	if err == nil && !outcome.holds() {
		if latest, outcome, err = g.release(ctx, obj); err == nil {
			return latest, outcome, nil
		}
		err = fmt.Errorf("release failed: %w", err)
	}
	outcome.RetryAfter = soonest(outcome.RetryAfter, g.report(ctx, obj, outcome, err))
	return latest, outcome, err
}

func (g *Guard[T]) takeTurn(ctx context.Context, key cache.ObjectName) (unlock func(), err error) {
	if unlock, err = g.turns.Lock(ctx, key); err != nil {
		err = fmt.Errorf("wait for the attempt under way, if any: %w", err)
	}
	return unlock, err
}

// prepare asks the blockers and runs the cleanups. It returns the zero outcome if obj may be released.
func (g *Guard[T]) prepare(ctx context.Context, obj T) (Outcome, error) {
	if hold, err := g.askBlockers(ctx, obj); err != nil || hold.holds() {
		return Outcome{Blocked, hold}, err
	}
	if hold, err := g.runCleanups(ctx, obj); err != nil || hold.holds() {
		return Outcome{CleanupPending, hold}, err
	}
	// A referrer may have come during the live reads and cleanups, and asking the caches again costs no request.
	if hold, err := g.askCaches(ctx, obj); err != nil || hold.holds() {
		return Outcome{Blocked, hold}, err
	}
	return Outcome{}, nil
}

// release removes the finalizer, without asking blockers or running cleanups.
func (g *Guard[T]) release(ctx context.Context, obj T) (T, Outcome, error) {
	key := cache.MetaObjectToName(obj)
	latest, gone, err := g.write(ctx, obj, g.others(obj))
	if err != nil {
		return latest, Outcome{State: Protected}, err
	}
	if !gone {
		g.releases.Add(1)
	}
	g.Forget(key)
	return latest, Outcome{State: Released}, nil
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
