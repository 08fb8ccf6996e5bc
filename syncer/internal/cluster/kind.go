package cluster

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/versioncache"
)

// FieldManager names the syncer in managed fields and as the source of Events.
const FieldManager = "tandem-syncer"

// Object is a pointer to an API object.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// Client is the part of a generated client that the syncer uses.
type Client[T Object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// Kind is one kind of object in one cluster. Every answer goes into the assume cache, so that a stale informer never
// causes a second write, and every write through the version cache, so that its event causes no second reconcile.
//
// The assume cache takes any real answer unless it is closed. Adopt and Retire run on closed caches, and read nothing
// from them, so its errors are dropped.
type Kind[T Object] struct {
	client func(namespace string) Client[T]
	// list is set only for claims and volumes.
	list     func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error)
	informer cache.SharedIndexInformer
	cache    *assumecache.Cache[T]
	versions *versioncache.Cache[T]
	cluster  *Cluster
	handler  Handler[T]
}

func (k *Kind[T]) open(c *Cluster, informer cache.SharedIndexInformer) (err error) {
	k.cluster, k.informer = c, informer
	if k.versions, err = versioncache.New[T](versioncache.Options{Clock: c.clock}); err != nil {
		return err
	}
	if k.cache, err = assumecache.New[T](informer, assumecache.Options{Clock: c.clock, OnChange: k.overlayEnded}); err != nil {
		return err
	}
	c.synced = append(c.synced, informer.HasSyncedChecker())
	c.detach = append(c.detach, func() error { k.cache.Close(); return nil })
	return nil
}

// AddIndex adds an index to the informer, unless another syncer has. It cannot be removed again.
func (k *Kind[T]) AddIndex(name string, index cache.TypedIndexFunc[T]) error {
	return borrow.EnsureIndex(k.informer, name, cache.TypedIndexerFuncToIndexerFunc(index))
}

// Observed returns the informer's own copy, without our writes on top, or nil.
func (k *Kind[T]) Observed(name cache.ObjectName) T {
	obj, _ := k.cache.Observed(name) // The only error is NotFound.
	return obj
}

// Get returns nil for an object that is not in the cache.
func (k *Kind[T]) Get(name cache.ObjectName) T {
	obj, _ := k.cache.Get(name) // The only error is NotFound.
	return obj
}

// GetAfterWrite is Get, once the answer to a write that is under way has come. The server may tell others before it answers us.
func (k *Kind[T]) GetAfterWrite(ctx context.Context, name cache.ObjectName) T {
	if lock, err := k.versions.Lock(ctx, name); err == nil {
		lock.Unlock()
	}
	return k.Get(name)
}

// List returns all that the cache has.
func (k *Kind[T]) List() []T {
	objs, _ := k.cache.List() // The only error is an informer of another kind.
	return objs
}

// ByIndex reads the cache by an index that AddIndex added.
func (k *Kind[T]) ByIndex(index, value string) []T {
	objs, _ := k.cache.ByIndex(index, value) // The only error is an unknown index.
	return objs
}

// Read asks the API server, and returns nil for an object that is not there.
func (k *Kind[T]) Read(ctx context.Context, name cache.ObjectName) (T, error) {
	var none T
	cached := k.Get(name)
	var obj T
	err := k.cluster.Read(ctx, func(ctx context.Context) (err error) {
		obj, err = k.client(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
		return err
	})
	switch {
	case err == nil:
		_ = k.cache.RecordUpdate(obj)
		return obj, nil
	case !apierrors.IsNotFound(err):
		return none, fmt.Errorf("read %s: %w", name, err)
	case cached != none:
		gone := cached.DeepCopyObject().(T) // Terminating, with nothing to hold it, is how the cache knows it is gone for good.
		gone.SetFinalizers(nil)
		gone.SetDeletionTimestamp(&metav1.Time{Time: time.Unix(1, 0)})
		_ = k.cache.RecordDelete(gone)
	}
	return none, nil
}

// ReadAll asks the API server for the objects of a namespace, or with "" for all that the informer may see.
func (k *Kind[T]) ReadAll(ctx context.Context, namespace string) (map[cache.ObjectName]T, error) {
	return List[T](ctx, k.cluster, metav1.ListOptions{}, func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return k.list(ctx, namespace, o)
	})
}

// Create skips its event: the caller goes on from the answer.
func (k *Kind[T]) Create(ctx context.Context, obj T) (T, error) {
	return k.versions.Create(ctx, obj, versioncache.Skip, func(ctx context.Context) (T, error) { return k.send(ctx, obj) })
}

// Ensure creates an object unless the cache has it. Workers that want it at the same time make one request.
func (k *Kind[T]) Ensure(ctx context.Context, obj T) error {
	var none T
	name := cache.MetaObjectToName(obj)
	lock, err := k.versions.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	if k.Get(name) == none {
		_, err = k.send(ctx, obj)
	}
	return err
}

func (k *Kind[T]) send(ctx context.Context, obj T) (answer T, err error) {
	err = k.cluster.Write(ctx, func(ctx context.Context) error {
		if answer, err = k.client(obj.GetNamespace()).Create(ctx, obj, metav1.CreateOptions{FieldManager: FieldManager}); err == nil {
			_ = k.cache.RecordCreate(answer)
		}
		return err
	})
	return answer, err
}

// What becomes of a patch's watch event. Skip is for a writer that goes on from the answer, and Deliver for a write that
// others wait for.
const (
	Skip    = versioncache.Skip
	Deliver = versioncache.Deliver
)

// Patch applies a merge patch to this very version of base, or fails with a conflict.
func (k *Kind[T]) Patch(ctx context.Context, base T, patch string, mode versioncache.Mode, subresources ...string) (T, error) {
	body, err := withPreconditions(patch, base)
	if err != nil {
		return base, err
	}
	client, options := k.client(base.GetNamespace()), metav1.PatchOptions{FieldManager: FieldManager}
	return k.versions.Update(ctx, base, mode, func(ctx context.Context) (answer T, err error) {
		err = k.cluster.Write(ctx, func(ctx context.Context) error {
			if answer, err = client.Patch(ctx, base.GetName(), types.MergePatchType, body, options, subresources...); err == nil {
				_ = k.cache.RecordUpdate(answer)
			}
			return err
		})
		return answer, err
	})
}

func withPreconditions(patch string, base metav1.Object) ([]byte, error) {
	var body unstructured.Unstructured
	if err := json.Unmarshal([]byte(patch), &body.Object); err != nil {
		return nil, err
	}
	body.SetUID(base.GetUID())
	body.SetResourceVersion(base.GetResourceVersion())
	return json.Marshal(body.Object)
}

// Delete deletes this very version of obj. Its events are delivered: the next step waits for them.
func (k *Kind[T]) Delete(ctx context.Context, obj T) error {
	uid, version := obj.GetUID(), obj.GetResourceVersion()
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}}
	return k.versions.Delete(ctx, obj, versioncache.Deliver, func(ctx context.Context) error {
		return k.cluster.Write(ctx, func(ctx context.Context) error {
			err := k.client(obj.GetNamespace()).Delete(ctx, obj.GetName(), options)
			if err == nil {
				_ = k.cache.RecordDelete(obj)
			}
			return err
		})
	})
}

// overlayEnded is called when the assume cache stops showing a write and no event says so.
func (k *Kind[T]) overlayEnded(name cache.ObjectName) {
	var none T
	switch obj := k.Get(name); {
	case obj != none && k.handler.Changed != nil:
		k.handler.Changed(obj, false)
	case obj == none && k.handler.Vanished != nil:
		k.handler.Vanished(name)
	}
}
