package finalizer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/internal/informers"
)

const (
	defaultWorkers = 4
	minBackoff     = 50 * time.Millisecond
	maxBackoff     = 5 * time.Minute
	// fallbackRetry is for waits that an event should end, but is not certain to.
	fallbackRetry = 30 * time.Second
)

// ControllerOptions configures a [Controller].
type ControllerOptions struct {
	// Workers is how many objects are reconciled at once. The default is 4.
	Workers int

	// RateLimiter spaces an object's retries after errors. The default doubles from 50 milliseconds to 5 minutes.
	RateLimiter workqueue.TypedRateLimiter[cache.ObjectName]

	// QueueName is the work queue's name in client-go's metrics. The default reports none.
	QueueName string
}

// A Controller runs a guard on every object of an informer.
type Controller[T Object] struct {
	guard    *Guard[T]
	informer Informer
	options  ControllerOptions
	running  atomic.Bool
}

// NewController returns a controller for the objects of informer, which the host starts.
//
// Choose objects with [Options.Selector], not with a label selector on the informer: an object that leaves the informer
// with the finalizer on is never released. A transform must keep UID, version, finalizers and deletion timestamp.
func NewController[T Object](guard *Guard[T], informer Informer, options ControllerOptions) (*Controller[T], error) {
	switch {
	case guard == nil:
		return nil, errors.New("finalizer: the guard is nil")
	case informers.IsNil(informer):
		return nil, errors.New("finalizer: the informer is nil")
	case options.Workers < 0:
		return nil, errors.New("finalizer: ControllerOptions.Workers is negative")
	case options.Workers == 0:
		options.Workers = defaultWorkers
	}
	if informers.IsNil(options.RateLimiter) {
		options.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](minBackoff, maxBackoff)
	}
	return &Controller[T]{guard: guard, informer: informer, options: options}, nil
}

// Run works until ctx is done, then returns nil and leaves no goroutine or handler. It removes no finalizer on the way
// out. It may be called again after it has returned, as on winning an election anew.
func (c *Controller[T]) Run(ctx context.Context) error {
	if !c.running.CompareAndSwap(false, true) {
		return errors.New("finalizer: the controller is running already")
	}
	defer c.running.Store(false)

	r := &run[T]{
		guard:   c.guard,
		limiter: c.options.RateLimiter,
		undone:  map[cache.ObjectName]undoneWrite{},
		pending: map[cache.ObjectName]*T{},
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(c.options.RateLimiter,
			workqueue.TypedRateLimitingQueueConfig[cache.ObjectName]{Name: c.options.QueueName, Clock: c.guard.options.Clock}),
	}
	defer r.queue.ShutDown()
	stop, err := c.guard.Watch(r.queue.Add)
	if err != nil {
		return err
	}
	defer stop()
	// The handler is added only now, so that a replica that waits for an election queues nothing. The informer replays
	// what it has.
	handle, err := subscribe(c.informer, r.set, klog.FromContext(ctx))
	if err != nil {
		if ctx.Err() != nil { // The informer was stopped by the same context.
			return nil
		}
		return fmt.Errorf("finalizer: add a handler to the informer: %w", err)
	}

	var workers sync.WaitGroup
	for range c.options.Workers {
		workers.Go(func() {
			for r.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	r.queue.ShutDown()
	workers.Wait()
	// Whoever leads next may release these, and nothing would tell this guard.
	for _, held := range c.guard.Held() {
		c.guard.Forget(held.Key)
	}
	if err := informers.Detach(c.informer, handle); err != nil {
		return fmt.Errorf("finalizer: %w", err)
	}
	return nil
}

// run is the state of one call to Run.
type run[T Object] struct {
	guard   *Guard[T]
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]
	limiter workqueue.TypedRateLimiter[cache.ObjectName]

	mu sync.Mutex
	// pending holds the newest copy of each object that is not settled. Reading the informer's store instead would let
	// a wake that arrives between a write and its event repeat the cleanups and the write.
	pending map[cache.ObjectName]*T
	undone  map[cache.ObjectName]undoneWrite
}

// An undoneWrite keeps the event of a write that a webhook undid from starting the next attempt ahead of its backoff.
// A webhook that also stamps the object would otherwise have the controller write as fast as it can.
type undoneWrite struct {
	version string
	retry   time.Time
}

// set queues a deleted object too. A worker forgets it, so that no reconcile under way can record it again.
func (r *run[T]) set(key cache.ObjectName, obj *T) {
	r.mu.Lock()
	r.pending[key] = obj
	r.mu.Unlock()
	r.queue.Add(key)
}

func (r *run[T]) next(ctx context.Context) bool {
	key, shutDown := r.queue.Get()
	if shutDown {
		return false
	}
	defer r.queue.Done(key)
	if ctx.Err() != nil {
		return false
	}
	r.mu.Lock()
	obj, last := r.pending[key], r.undone[key]
	r.mu.Unlock()
	if wait := last.retry.Sub(r.guard.options.Clock.Now()); obj != nil && wait > 0 && (*obj).GetResourceVersion() == last.version {
		r.queue.AddAfter(key, wait)
		return true
	}
	if obj == nil {
		r.guard.Forget(key)
		r.settle(key, nil)
		return true
	}

	// The host's functions must not get the informer's copy. controller-runtime's Patch, for one, writes into its argument.
	outcome, err := r.guard.Reconcile(ctx, (*obj).DeepCopyObject().(T))
	switch {
	case ctx.Err() != nil:
		return false
	case errors.Is(err, errOutdated):
		// The newer copy is on its way. Until it arrives, a retry would meet the same conflict.
		r.queue.AddAfter(key, fallbackRetry)
	case err != nil:
		// Not utilruntime.HandleError: its global throttle sleeps for years inside a testing/synctest bubble.
		klog.FromContext(ctx).Error(err, "Reconciling a finalizer failed", "object", key)
		r.backOff(key, err)
	case outcome.State == Blocked || outcome.State == CleanupPending:
		r.wait(key, outcome)
	default:
		r.settle(key, obj)
	}
	return true
}

// settle drops what is kept for key, but for a copy that is newer than obj.
func (r *run[T]) settle(key cache.ObjectName, obj *T) {
	r.queue.Forget(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.undone, key)
	if r.pending[key] == obj {
		delete(r.pending, key)
	}
}

func (r *run[T]) backOff(key cache.ObjectName, err error) {
	wait := r.limiter.When(key)
	if undone, ok := errors.AsType[*undoneError](err); ok {
		r.mu.Lock()
		r.undone[key] = undoneWrite{undone.version, r.guard.options.Clock.Now().Add(wait)}
		r.mu.Unlock()
	}
	r.queue.AddAfter(key, wait)
}

func (r *run[T]) wait(key cache.ObjectName, outcome Outcome) {
	if !undecided(outcome, nil) { // A wait for a live read must not reset a failing cleanup's backoff.
		r.queue.Forget(key)
	}
	switch {
	case outcome.RetryAfter > 0:
		r.queue.AddAfter(key, outcome.RetryAfter)
	case slices.ContainsFunc(r.guard.options.Blockers, func(b Blocker[T]) bool { return b.Watch == nil }):
		r.queue.AddAfter(key, fallbackRetry)
	}
}
