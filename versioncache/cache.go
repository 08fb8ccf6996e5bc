package versioncache

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/internal/informers"
)

const (
	defaultTTL     = 5 * time.Minute
	defaultMaxWait = 100 * time.Millisecond
)

// Object is a pointer to an API object, or an interface for one such as controller-runtime's client.Object.
type Object interface {
	comparable
	metav1.Object
}

// Options configure a [Cache]. The zero value is ready to use.
type Options struct {
	// Filters drop further events: one is delivered only if every filter accepts it. Filtering here, rather than in
	// front of the cache, lets the cache see every event and so forget each write as early as it can.
	Filters []Filter

	// TTL is how long a write is remembered if its event does not come. A later event is delivered.
	// The default is five minutes.
	TTL time.Duration

	// MaxWait is how long AllowCreate, AllowUpdate and AllowDelete wait for the answer to a write that may have caused
	// their event, before they allow it. The default is 100 milliseconds.
	MaxWait time.Duration

	// Clock measures TTL and MaxWait. The default is the real clock.
	Clock clock.Clock
}

// Stats are a cache's counts, for the host's metrics.
type Stats struct {
	// Entries is the number of objects that are locked or have a write whose event is still to come.
	Entries int
	// Skipped counts the events recognised as our own.
	Skipped uint64
	// Filtered counts the other events that a filter dropped.
	Filtered uint64
	// Delivered counts the events passed on.
	Delivered uint64
	// Expired counts the writes whose event did not come within the TTL. Those without a version precondition are left
	// out, since they may have changed nothing.
	Expired uint64
}

// Cache remembers one controller's writes to one kind of object until their events arrive. Make one with [New].
// It is safe for concurrent use.
type Cache[T Object] struct {
	table *table
}

// New returns an empty cache.
func New[T Object](opts Options) (*Cache[T], error) {
	switch {
	case opts.TTL < 0:
		return nil, errors.New("versioncache: Options.TTL is negative")
	case opts.MaxWait < 0:
		return nil, errors.New("versioncache: Options.MaxWait is negative")
	case informers.IsNil(opts.Clock):
		opts.Clock = clock.RealClock{}
	}
	if i := slices.IndexFunc(opts.Filters, func(f Filter) bool { return f == nil }); i >= 0 {
		return nil, fmt.Errorf("versioncache: Options.Filters[%d] is nil", i)
	}
	opts.Filters = slices.Clone(opts.Filters)
	opts.TTL = cmp.Or(opts.TTL, defaultTTL)
	opts.MaxWait = cmp.Or(opts.MaxWait, defaultMaxWait)
	return &Cache[T]{table: &table{opts: opts, epoch: opts.Clock.Now()}}, nil
}

// Stale reports whether obj, read from the informer, is older than our last write to it. The event that ends this may
// be skipped, so a caller that gives up on a stale object must requeue it.
//
// A write is forgotten when its event arrives, which can happen between the read and this call. For an exact answer,
// do both under [Cache.RLock].
func (c *Cache[T]) Stale(obj T) bool {
	if present(obj) == nil {
		return false
	}
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries.Items[cache.MetaObjectToName(obj)]
	return e != nil && e.last.deadline > t.now() && e.last.outdates(obj)
}

// Stats returns the current counts.
func (c *Cache[T]) Stats() Stats {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep(t.now())
	stats := t.stats
	stats.Entries = len(t.entries.Items)
	return stats
}

// present returns obj, or a nil interface if obj is nil in any form.
func present[T Object](obj T) metav1.Object {
	var none T
	mayWrapNil := any(none) == nil // T is an interface. For a pointer, reflection would be a tenth of an event's cost.
	if obj == none || mayWrapNil && informers.IsNil(obj) {
		return nil
	}
	return obj
}
