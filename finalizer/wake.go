package finalizer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Watch calls wake with the key of each held object that is worth reconciling again, until stop is called. It is how a
// host with its own work queue hears from the blockers: pass the queue's Add. wake must not block.
func (g *Guard[T]) Watch(wake func(cache.ObjectName)) (stop func(), err error) {
	if wake == nil {
		return nil, errors.New("finalizer: the wake function is nil")
	}
	var stops []func()
	stop = sync.OnceFunc(func() {
		for _, stop := range stops {
			stop()
		}
	})
	for i, blocker := range g.options.Blockers {
		if blocker.Watch == nil {
			continue
		}
		stopOne, err := blocker.Watch(func(key cache.ObjectName) {
			if g.ledger.has(key) {
				wake(key)
			}
		})
		if err != nil {
			stop()
			return nil, fmt.Errorf("finalizer: Options.Blockers[%d].Watch: %w", i, err)
		}
		if stopOne != nil {
			stops = append(stops, stopOne)
		}
	}
	// What was held before now may have missed its wake.
	for _, h := range g.ledger.list() {
		wake(h.Key)
	}
	return stop, nil
}

// Source is [Guard.Watch] in the form of a controller-runtime source.Func. R is reconcile.Request.
func Source[R ~struct{ types.NamespacedName }, T Object](guard *Guard[T]) func(context.Context, workqueue.TypedRateLimitingInterface[R]) error {
	return func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[R]) error {
		if guard == nil {
			return errors.New("finalizer: the guard is nil")
		}
		stop, err := guard.Watch(func(key cache.ObjectName) { queue.Add(R{key.AsNamespacedName()}) })
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, stop)
		return nil
	}
}
