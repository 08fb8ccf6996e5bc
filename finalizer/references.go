package finalizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/internal/informers"
)

// ReferencesOptions configures [References].
type ReferencesOptions struct {
	// Kind is what Events call a referrer. It defaults to the name of the referrers' Go type, or to "referrer" for
	// unstructured and metadata-only objects.
	Kind string

	// Namespaces are listed one by one, for a host that may not list across namespaces. The default is one list of all.
	Namespaces []string

	// SameNamespace lists only the target's namespace, for referrers that cannot refer across namespaces. That is
	// cheaper in a large cluster, and needs no right to list elsewhere. For a cluster-scoped target all are listed.
	// A key without a namespace then also names the target in the referrer's. It cannot be combined with Namespaces.
	SameNamespace bool

	// IgnoreTerminating lets a target go though terminating objects refer to it. That breaks cycles, but a referrer's
	// own cleanup can then no longer count on its target.
	IgnoreTerminating bool

	// Clock defaults to the real clock.
	Clock clock.Clock
}

// ReferencesStats are the counts of a [References], for the host's metrics.
type ReferencesStats struct {
	// Referrers are the cached objects that refer to something, and Targets the objects they refer to.
	Referrers, Targets int
	// Lists counts live lists, however many pages each had, and ListErrors those that failed.
	Lists, ListErrors uint64
}

// References holds targets of type T while objects of one kind refer to them. It answers "blocked" from an index that
// it keeps from the referrers' informer, and "free" only from a live list that began after the target was deleted.
type References[T Object] struct {
	kind          string
	clock         clock.Clock
	sameNamespace bool
	// scan visits each referrer of a live list of one scope.
	scan   func(ctx context.Context, scope string, visit func(referrer cache.ObjectName, links []link)) error
	handle cache.ResourceEventHandlerRegistration
	detach func() error
	// waited is set once the index has had its time to fill.
	waited atomic.Bool

	mu        sync.Mutex // Never held during a request or a call to the host.
	closed    bool
	index     index
	watchers  []*func(cache.ObjectName) // Replaced, never modified.
	questions map[cache.ObjectName]*question
	scopes    map[string]*scope // By the result of scopeOf.

	lists, listErrors uint64
}

const syncPatience = 3 * time.Second

var errClosed = errors.New("the references blocker is closed")

// NewReferences adds a handler to the referrers' informer. list reads the same kind from the API server. targets
// names what a referrer refers to, judging by the referrer alone; the key of a cluster-scoped target has no namespace.
// A key that has a target's name in a form that can match none, such as without its namespace, holds it with an error.
// Only T needs to be spelled out.
func NewReferences[T, R Object](referrers Informer, list ListFunc, targets func(R) []cache.ObjectName, options ReferencesOptions) (*References[T], error) {
	switch {
	case informers.IsNil(referrers):
		return nil, errors.New("finalizer: the referrers' informer is nil")
	case list == nil:
		return nil, errors.New("finalizer: the list function is nil")
	case targets == nil:
		return nil, errors.New("finalizer: the targets function is nil")
	case options.SameNamespace && len(options.Namespaces) > 0:
		return nil, errors.New("finalizer: ReferencesOptions has both SameNamespace and Namespaces: choose one")
	}
	r := &References[T]{
		kind: cmp.Or(options.Kind, kindOf[R]()), clock: options.Clock, sameNamespace: options.SameNamespace,
		index: newIndex(), questions: map[cache.ObjectName]*question{}, scopes: map[string]*scope{},
	}
	if informers.IsNil(r.clock) {
		r.clock = clock.RealClock{}
	}
	linksOf := func(ctx context.Context, referrer R) ([]link, error) {
		if options.IgnoreTerminating && referrer.GetDeletionTimestamp() != nil {
			return nil, nil
		}
		keys, err := contain(ctx, func() ([]cache.ObjectName, error) { return slices.Clone(targets(referrer)), nil })
		if err != nil {
			return nil, fmt.Errorf("targets of %s %s: %w", r.kind, cache.MetaObjectToName(referrer), err)
		}
		for _, key := range keys {
			if options.SameNamespace && key.Namespace == "" {
				keys = append(keys, cache.NewObjectName(referrer.GetNamespace(), key.Name))
			}
		}
		return newLinks(referrer, keys), nil
	}
	everywhere := namespacesToList(options.Namespaces)
	r.scan = func(ctx context.Context, scope string, visit func(cache.ObjectName, []link)) error {
		namespaces := everywhere
		if scope != "" {
			namespaces = []string{scope}
		}
		return eachListed(ctx, list, namespaces, func(referrer R) error {
			links, err := linksOf(ctx, referrer)
			visit(cache.MetaObjectToName(referrer), links)
			return err
		})
	}
	handle, err := subscribe(referrers, func(key cache.ObjectName, referrer *R) {
		var links []link
		if referrer != nil {
			// Leaving out a referrer that cannot be read is safe: the live list fails on it, and that holds every target.
			links, _ = linksOf(context.Background(), *referrer)
		}
		r.setLinks(key, links)
	}, klog.Background())
	if err != nil {
		return nil, fmt.Errorf("finalizer: add a handler to the referrers' informer: %w", err)
	}
	r.handle = handle
	r.detach = sync.OnceValue(func() error { return informers.Detach(referrers, handle) })
	return r, nil
}

func kindOf[R Object]() string {
	t := reflect.TypeFor[R]()
	if t.Kind() != reflect.Pointer || t.Elem().Name() == "Unstructured" || t.Elem().Name() == "PartialObjectMetadata" {
		return "referrer"
	}
	return t.Elem().Name()
}

// Blocker returns the entry for [Options.Blockers].
func (r *References[T]) Blocker() Blocker[T] {
	return Blocker[T]{Cached: r.cached, Live: r.live, Watch: r.watch, Forget: r.forget}
}

// Stats returns the blocker's counts.
func (r *References[T]) Stats() ReferencesStats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := ReferencesStats{Referrers: len(r.index.links), Lists: r.lists, ListErrors: r.listErrors}
	for l := range r.index.referrers {
		if l.owner == "" {
			stats.Targets++
		}
	}
	return stats
}

// Close removes the handler from the informer. From then on the blocker holds every object, with an error.
// It may be called twice.
func (r *References[T]) Close() {
	r.mu.Lock()
	r.closed, r.index = true, newIndex()
	clear(r.questions)
	r.mu.Unlock()
	// Removing fails only for a handle of another informer, and a closed blocker ignores events in any case.
	_ = r.detach()
}

func (r *References[T]) setLinks(referrer cache.ObjectName, links []link) {
	r.mu.Lock()
	var changed []cache.ObjectName
	if !r.closed {
		changed = r.index.set(referrer, links)
	}
	for _, target := range changed {
		// The answer, given or under way, may be older than this change.
		delete(r.questions, target)
	}
	watchers := r.watchers
	r.mu.Unlock()
	for _, wake := range watchers {
		for _, target := range changed {
			(*wake)(target)
		}
	}
}

func (r *References[T]) cached(ctx context.Context, target T) (Hold, error) {
	// An index that is still filling would give a new count, and so a new Event, at every look. The live list has the
	// whole answer, or the error that keeps the informer from syncing.
	if !r.awaitSync(ctx) {
		return Hold{}, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.index.hold(r.kind, cache.MetaObjectToName(target), target.GetUID()), nil
}

// awaitSync gives the index a moment to fill, once, so that a restart does not cost a list for targets still blocked.
func (r *References[T]) awaitSync(ctx context.Context) bool {
	if !r.handle.HasSynced() && !r.waited.Load() {
		select {
		case <-r.handle.HasSyncedChecker().Done():
		case <-ctx.Done():
		case <-time.After(syncPatience): // Informers run in real time, whatever the clock in the options.
			r.waited.Store(true)
		}
	}
	return r.handle.HasSynced()
}

func (r *References[T]) watch(wake func(cache.ObjectName)) (stop func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errClosed
	}
	r.watchers = append(slices.Clone(r.watchers), &wake)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.watchers = slices.DeleteFunc(slices.Clone(r.watchers), func(w *func(cache.ObjectName)) bool { return w == &wake })
	}, nil
}
