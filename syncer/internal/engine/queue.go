package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/internal/keylock"
)

// Reconcile looks after one key, and returns how soon to look again even if nothing changes, or zero.
type Reconcile func(ctx context.Context, key string) (recheck time.Duration, err error)

// QueueOptions configure a Queue.
type QueueOptions struct {
	// Name is the name of the work queue in the host's metrics.
	Name  string
	Clock clock.WithTicker
	// Started reports whether work on a key is under way, which is then finished before more is begun. It may be nil.
	Started func(key string) bool
}

// Queue hands keys to workers.
type Queue struct {
	keys    workqueue.TypedRateLimitingInterface[string]
	backlog workqueue.TypedInterface[string]
	locks   keylock.Map[string]
}

// NewQueue starts a goroutine, which ends with Run.
func NewQueue(o QueueOptions) *Queue {
	order := &startedFirst{isStarted: o.Started, started: workqueue.DefaultQueue[string](), others: workqueue.DefaultQueue[string]()}
	plain := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Name: o.Name, Clock: o.Clock, Queue: order})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Name: o.Name, Clock: o.Clock,
		Queue: plain})
	return &Queue{backlog: workqueue.NewTyped[string](), keys: workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 30*time.Second),
		workqueue.TypedRateLimitingQueueConfig[string]{DelayingQueue: delaying})}
}

// Add queues a key.
func (q *Queue) Add(key string) { q.keys.Add(key) }

// AddAfter queues a key in a while.
func (q *Queue) AddAfter(key string, wait time.Duration) { q.keys.AddAfter(key, wait) }

// AddToBacklog queues a key for work that can wait. One worker does all of that, so at most one such request is ever
// ahead of a normal one.
func (q *Queue) AddToBacklog(key string) { q.backlog.Add(key) }

// Failures returns how many reconciles of a key have failed in a row.
func (q *Queue) Failures(key string) int { return q.keys.NumRequeues(key) }

// Run reconciles queued keys, and those of the backlog with unhurried, until ctx is done. It returns when its workers have.
func (q *Queue) Run(ctx context.Context, workers int, reconcile, unhurried Reconcile) {
	var all sync.WaitGroup
	start := func(queue workqueue.TypedInterface[string], reconcile Reconcile) {
		all.Go(func() {
			work(queue, func(key string) {
				if ctx.Err() == nil {
					_ = q.Do(ctx, key, reconcile) // It has logged its error and queued a retry.
				}
			})
		})
	}
	for range workers {
		start(q.keys, reconcile)
	}
	start(q.backlog, unhurried)
	<-ctx.Done()
	q.keys.ShutDown()
	q.backlog.ShutDown()
	all.Wait()
}

// work takes items off a queue until that is shut down.
func work[T comparable](queue workqueue.TypedInterface[T], do func(T)) {
	for {
		item, shutdown := queue.Get()
		if shutdown {
			return
		}
		do(item)
		queue.Done(item)
	}
}

// Do reconciles a key now, on the caller's goroutine, and leaves the retry or the recheck to the workers.
func (q *Queue) Do(ctx context.Context, key string, reconcile Reconcile) error {
	unlock, err := q.locks.Lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	recheck, err := reconcile(ctx, key)
	switch {
	case err == nil:
		q.keys.Forget(key)
		if recheck > 0 {
			q.keys.AddAfter(key, recheck)
		}
	case ctx.Err() != nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err):
		klog.FromContext(ctx).V(3).Info("Step was overtaken", "key", key, "err", err)
		q.keys.AddRateLimited(key)
	default:
		klog.FromContext(ctx).Error(err, "Step failed, and will be retried", "key", key)
		q.keys.AddRateLimited(key)
	}
	return err
}

// Inbox takes keys for a Queue that may not exist yet, and drops them until it does. It is for a controller that looks
// at everything when it starts. The zero value is ready.
type Inbox struct{ queue atomic.Pointer[Queue] }

// Open makes the Queue.
func (i *Inbox) Open(o QueueOptions) *Queue {
	q := NewQueue(o)
	i.queue.Store(q)
	return q
}

// Add queues a key.
func (i *Inbox) Add(key string) {
	if q := i.queue.Load(); q != nil {
		q.Add(key)
	}
}

// Every calls do at once, and then at each interval and each wake, until ctx is done. wake may be nil.
func Every(ctx context.Context, clock clock.WithTicker, interval time.Duration, wake <-chan struct{}, do func()) {
	ticker := clock.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		do()
		select {
		case <-ticker.C():
		case <-wake:
		case <-ctx.Done():
		}
	}
}
