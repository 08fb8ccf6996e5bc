package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const workers = 8

// loop reconciles the upper objects of one kind, by name. It never gives up on one.
type loop struct {
	kind      string
	reconcile func(context.Context, cache.ObjectName) error
	queue     workqueue.TypedRateLimitingInterface[cache.ObjectName]
	retries   atomic.Uint64
}

func (s settings) newLoop(kind string, reconcile func(context.Context, cache.ObjectName) error) *loop {
	delays := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](50*time.Millisecond, s.maxRetryDelay)
	return &loop{kind: kind, reconcile: reconcile, queue: workqueue.NewTypedRateLimitingQueue(delays)}
}

func (l *loop) run(ctx context.Context) {
	var all sync.WaitGroup
	for range workers {
		all.Go(func() { l.work(ctx) })
	}
	<-ctx.Done()
	l.queue.ShutDown()
	all.Wait()
}

func (l *loop) work(ctx context.Context) {
	for {
		name, shutDown := l.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		switch err := l.reconcile(ctx, name); {
		case err == nil:
			l.queue.Forget(name)
		case apierrors.IsConflict(err): // An informer is behind, which is no news.
			l.queue.AddRateLimited(name)
		default:
			klog.FromContext(ctx).Info("Will try again", "kind", l.kind, "name", name, "reason", err)
			l.retries.Add(1)
			l.queue.AddRateLimited(name)
		}
		l.queue.Done(name)
	}
}

// onChange calls changed for each event. An object that is new has no before, and one that is gone has no after.
func onChange[T any](informer cache.SharedInformer, changed func(before, after T)) error {
	var none T
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(none, obj.(T)) },
		UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			changed(obj.(T), none)
		},
	})
	return err
}

// onEach calls seen with each state of an object, the one before a change included.
func onEach[T comparable](informer cache.SharedInformer, seen func(T)) error {
	var none T
	return onChange(informer, func(before, after T) {
		for _, obj := range []T{before, after} {
			if obj != none {
				seen(obj)
			}
		}
	})
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
