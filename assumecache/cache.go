package assumecache

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/internal/informers"
)

const defaultTTL = 5 * time.Minute

var errClosed = errors.New("assumecache: the cache is closed")

// Informer is what a Cache needs of an informer. client-go's SharedIndexInformer and controller-runtime's Informer
// both satisfy it. The value must also have the method GetIndexer.
type Informer interface {
	AddEventHandlerWithOptions(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
	AddIndexers(cache.Indexers) error
}

// Options configures a Cache. The zero value is ready for use.
type Options struct {
	// Resource names the objects in NotFound and Conflict errors. The default is guessed from the Go type's name.
	Resource schema.GroupResource

	// InScope reports whether the informer's namespace and selectors match an object, which the cache cannot see for
	// itself. A recorded write outside them does not show, and hides the object's earlier copy. The default is true.
	InScope func(metav1.Object) bool

	// FastIndexes names indexes of the informer for which the cache keeps a ready list for each value, at the price of
	// some memory for each object. That pays where many objects share a value. ByIndex works on all other indexes too.
	FastIndexes []string

	// TTL is how long an assumption stays open, and a recorded write shows, if nothing else ends it. It must exceed the
	// longest write and the longest lag of the informer. The default is five minutes.
	TTL time.Duration

	// OnChange is told when an assumption or a recorded write ends and no event of the informer says so: on a restore,
	// on expiry, and when the store's version passes the write or goes backwards. Calls come one at a time from a
	// goroutine of the cache, and calls waiting for one object are merged. It may call any method but Close.
	OnChange func(cache.ObjectName)

	// Clock measures TTL. The default is the real clock.
	Clock clock.Clock
}

// Stats holds counts for the host's metrics.
type Stats struct {
	// Assumed is the number of objects with an open assumption.
	Assumed int
	// Recorded is the number of objects with a write that the informer has not confirmed.
	Recorded int
	// Conflicts counts the calls of Assume, AssumeAgain and Write that were refused with a Conflict.
	Conflicts uint64
	// Restored counts the assumptions that were taken back.
	Restored uint64
	// Expired counts the assumptions and writes that ended by Options.TTL.
	Expired uint64
}

// Cache shows an informer's objects with the host's assumptions and unconfirmed writes laid over them. T is the type
// in the informer's store, such as *v1.Pod or *unstructured.Unstructured.
type Cache[T metav1.Object] struct {
	options Options
	store   store
	epoch   time.Time
	detach  func() error

	closeOnce sync.Once
	wake      chan struct{}
	worker    sync.WaitGroup

	// mu guards all below. It is taken before the store's lock, and is never held while OnChange runs.
	mu      sync.RWMutex
	overlay overlay[T]
	mirror  *mirror[T] // nil without fast indexes
	// version is the store's version as last read, or empty if it has no numeric one. It is read before any object, so
	// that an object read afterwards is at least as new.
	version string
	traits  traits // those of the first object that the informer delivered
	changed keySet // owed to OnChange
	busy    bool   // keepWorking was called since the worker last looked
	working bool
	closed  bool
	stats   Stats
}

// New returns a cache on informer, which may be running already and may serve any number of caches. It adds an event
// handler, which Close removes, and one empty index for all caches, which stays. Wait for the informer to sync before
// reading, as with a lister.
func New[T metav1.Object](informer Informer, options Options) (*Cache[T], error) {
	return newCache[T](informer, options)
}

// newCache is New with further fast indexes, which the informer need not have.
func newCache[T metav1.Object](informer Informer, options Options, own ...*index[T]) (*Cache[T], error) {
	if options.TTL < 0 {
		return nil, errors.New("assumecache: Options.TTL is negative")
	}
	options.TTL = cmp.Or(options.TTL, defaultTTL)
	if informers.IsNil(options.Clock) {
		options.Clock = clock.RealClock{}
	}
	if options.Resource.Empty() {
		options.Resource = guessResource[T]()
	}
	source, err := openStore(informer)
	if err != nil {
		return nil, err
	}
	c := &Cache[T]{options: options, store: source, changed: keySet{}, wake: make(chan struct{}, 1)}
	c.epoch, c.overlay = options.Clock.Now(), newOverlay[T]()
	if len(options.FastIndexes)+len(own) > 0 {
		if err := checkStore(newScratchStore()); err != nil {
			return nil, fmt.Errorf("assumecache: %w", err)
		}
		if c.mirror, err = newMirror(source, options.FastIndexes, own); err != nil {
			return nil, fmt.Errorf("assumecache: Options.FastIndexes: %w", err)
		}
	}
	handle, err := informer.AddEventHandlerWithOptions(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { c.onEvent(obj, false) },
		UpdateFunc: func(_, obj any) { c.onEvent(obj, false) },
		DeleteFunc: func(obj any) { c.onEvent(obj, true) },
	}, cache.HandlerOptions{ResyncPeriod: new(time.Duration(0))})
	if err != nil {
		c.mirror.close()
		return nil, fmt.Errorf("assumecache: add event handler: %w", err)
	}
	c.detach = func() error { return informers.Detach(informer, handle) }
	return c, nil
}

func guessResource[T metav1.Object]() schema.GroupResource {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: t.Name()})
	return plural.GroupResource()
}

// Close detaches the cache from the informer, forgets all assumptions and writes, and waits for a running OnChange.
// Afterwards reads show the informer's store alone, and assuming or recording is an error. It may be called twice.
func (c *Cache[T]) Close() {
	c.closeOnce.Do(func() {
		// Removing fails only for a handle of another informer, and a closed cache ignores events in any case.
		_ = c.detach()
		c.mu.Lock()
		c.closed = true
		for c.overlay.oldest != nil {
			c.overlay.remove(c.overlay.oldest)
		}
		c.mirror.close()
		c.mirror, c.changed = nil, keySet{}
		c.mu.Unlock()
		close(c.wake) // Only the end of an entry sends on it, and there are none now.
		c.worker.Wait()
	})
}

func (c *Cache[T]) isClosed() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.closed
}

// Stats returns the current counts.
func (c *Cache[T]) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle()
	stats := c.stats
	stats.Assumed = len(c.overlay.assumptions.Items)
	for _, e := range c.overlay.writes.Items {
		if e.kind != buried {
			stats.Recorded++
		}
	}
	return stats
}
