package harness

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// background runs goroutines until stop is called or the cluster stops. They log nothing.
type background struct {
	ctx  context.Context
	stop func()
	sync.WaitGroup
}

func (c *Cluster) newBackground() *background {
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	b := &background{ctx: ctx}
	b.stop = func() {
		cancel()
		b.Wait()
	}
	c.onStop(b.stop)
	return b
}

func fastRetries() workqueue.TypedRateLimiter[string] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, time.Second)
}

// reconcile calls act with each object that the informer adds or changes, and again for as long as act fails. act
// must not change the object. The caller runs the informer.
func reconcile[T any](b *background, informer cache.SharedIndexInformer, act func(context.Context, T) error) error {
	queue := workqueue.NewTypedRateLimitingQueue(fastRetries())
	context.AfterFunc(b.ctx, queue.ShutDown)
	enqueue := func(object any) {
		if key, err := cache.MetaNamespaceKeyFunc(object); err == nil {
			queue.Add(key)
		}
	}
	const workers = 16
	for range workers {
		b.Go(func() {
			for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
				if object, exists, _ := informer.GetStore().GetByKey(key); exists && act(b.ctx, object.(T)) != nil {
					queue.AddRateLimited(key)
				} else {
					queue.Forget(key)
				}
				queue.Done(key)
			}
		})
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
	})
	return err
}

// runInformer returns once the informer has synced.
func (b *background) runInformer(ctx context.Context, informer cache.SharedIndexInformer) error {
	b.Go(func() { informer.RunWithContext(b.ctx) })
	return Poll(ctx, "an informer", func() error {
		if !informer.HasSynced() {
			return errors.New("it has not synced")
		}
		return nil
	})
}
