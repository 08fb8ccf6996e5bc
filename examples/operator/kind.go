package main

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/versioncache"
)

type object interface {
	client.Object
	versioncache.Object
}

// A kind reads and writes objects of one type. Its reads show its writes, and its writes do not wake the reconciler.
// The two belong together: with the event skipped, nothing would correct a decision made on an outdated copy.
type kind[T object] struct {
	client   client.Client
	objects  *assumecache.Cache[T]
	versions *versioncache.Cache[T]
	// events enqueues the key of each object that someone else changes.
	events source.Source
}

func newKind[T object](ctx context.Context, mgr manager.Manager, example T) (*kind[T], error) {
	informer, err := mgr.GetCache().GetInformer(ctx, example)
	if err != nil {
		return nil, fmt.Errorf("get the informer for %T: %w", example, err)
	}
	// One worker makes the writes, so a longer wait for an answer holds up little that it could do meanwhile.
	versions, err := versioncache.New[T](versioncache.Options{MaxWait: 2 * time.Second})
	if err != nil {
		return nil, err
	}
	objects, err := assumecache.New[T](informer, assumecache.Options{})
	if err != nil {
		return nil, err
	}
	notOurs := predicate.TypedFuncs[T]{
		CreateFunc: func(e event.TypedCreateEvent[T]) bool { return versions.AllowCreate(e.Object, e.IsInInitialList) },
		UpdateFunc: func(e event.TypedUpdateEvent[T]) bool { return versions.AllowUpdate(e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(e event.TypedDeleteEvent[T]) bool { return versions.AllowDelete(e.Object, e.DeleteStateUnknown) },
	}
	return &kind[T]{
		client:   mgr.GetClient(),
		objects:  objects,
		versions: versions,
		events:   source.Kind(mgr.GetCache(), example, &handler.TypedEnqueueRequestForObject[T]{}, notOurs),
	}, nil
}

func (k *kind[T]) close() { k.objects.Close() }

// get returns a copy that the caller may change, until it is written: from then on it is the cache's.
func (k *kind[T]) get(key client.ObjectKey) (T, error) {
	obj, err := k.objects.Get(cache.ObjectName(key))
	if err != nil {
		return obj, err
	}
	return obj.DeepCopyObject().(T), nil
}

func (k *kind[T]) create(ctx context.Context, obj T) error {
	_, err := k.versions.Create(ctx, obj, versioncache.Skip, func(ctx context.Context) (T, error) {
		return obj, k.client.Create(ctx, obj)
	})
	if err != nil {
		return err
	}
	return k.objects.RecordCreate(obj)
}

func (k *kind[T]) update(ctx context.Context, obj T) error {
	return k.change(ctx, obj, func(ctx context.Context) (T, error) { return obj, k.client.Update(ctx, obj) })
}

func (k *kind[T]) updateStatus(ctx context.Context, obj T) error {
	return k.change(ctx, obj, func(ctx context.Context) (T, error) { return obj, k.client.Status().Update(ctx, obj) })
}

func (k *kind[T]) change(ctx context.Context, obj T, write func(context.Context) (T, error)) error {
	answer, err := k.versions.Update(ctx, obj, versioncache.Skip, write)
	if err != nil {
		return err
	}
	return k.objects.RecordUpdate(answer)
}
