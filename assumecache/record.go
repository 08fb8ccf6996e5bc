package assumecache

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/internal/removal"
)

type verb uint8

const (
	create verb = iota
	update
	remove
)

// RecordCreate shows the server's answer to a create until the informer has caught up. An answer older than what
// readers see is ignored.
func (c *Cache[T]) RecordCreate(answer T) error { return c.lockAndRecord(create, answer) }

// RecordUpdate is RecordCreate for the answer to an update, a patch or an apply, of the status too. The answer to
// removing the last finalizer of a terminating object hides that object.
//
// Never record a dry run: its answer to an update looks like a write that was stored.
func (c *Cache[T]) RecordUpdate(answer T) error { return c.lockAndRecord(update, answer) }

// RecordDelete hides obj, the latest known copy of an object that the host has deleted. It does not affect a later
// object of the same name. A name alone cannot say which was deleted, so it is an error if the cache's copy has a UID,
// and hides nothing if the cache has no copy.
//
// An object with finalizers is not gone yet, nor is a pod with a grace period, and hiding it would only make it come
// back. Readers see it with a deletion timestamp instead. A terminating copy with neither in its metadata says that the
// object is gone for certain.
func (c *Cache[T]) RecordDelete(obj T) error { return c.lockAndRecord(remove, obj) }

func (c *Cache[T]) lockAndRecord(v verb, obj T) error {
	key, err := keyOf(obj)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	if err := c.verify(v, key, obj); err != nil {
		return err
	}
	c.record(v, key, obj, nil)
	return nil
}

// record lays a write over the store unless it is old news, and reports whether it did. own is the assumption that the
// write came from, if any. Any other that the write ends is reported to OnChange.
func (c *Cache[T]) record(v verb, key cache.ObjectName, obj T, own *entry[T]) bool {
	c.readVersion()
	c.settle()
	stored := c.resolve(key)
	old := c.overlay.writes.Items[key]
	e := c.describe(v, key, obj, old, stored)
	if e == nil || old != nil && !e.supersedes(old, v == create) {
		return false
	}
	e.outside = e.visible() && c.options.InScope != nil && !c.options.InScope(e.obj)
	if e.version == "" {
		if old != nil && old.kind != buried {
			e.earlier = append(old.earlier, shown(old, nil)) //nolint:gocritic // old is replaced by e.
		} else if stored == nil && v != create || e.kind == written && same(stored, obj) {
			return false // The informer was first.
		}
	}
	if e.base = stored; e.against(stored, c.version) != pending {
		return false
	}
	c.add(e)
	for a := c.overlay.assumptions.Items[key]; a != nil && !same(a.base, shown(e, stored)); a = c.overlay.assumptions.Items[key] {
		c.end(a, a != own)
	}
	return true
}

// describe returns the entry for a write, given the key's present write and the store's copy, or nil for a delete of
// an object that shows as terminating already.
func (c *Cache[T]) describe(v verb, key cache.ObjectName, obj T, old *entry[T], stored metav1.Object) *entry[T] {
	e := &entry[T]{key: key, obj: obj, kind: written, version: numeric(obj.GetResourceVersion())}
	switch {
	case v == remove && removal.DueByMetadata(obj):
		e.kind, e.certain = deleted, true
		return e
	case removal.Due(obj) && !lingers(obj, old, stored):
		e.kind = deleted
		return e
	case obj.GetDeletionTimestamp() != nil:
		return e
	case old != nil && old.kind == terminating && sameUID(obj, old.obj) && newer(e.version, old.version):
		return c.deletion(key, obj) // The answer to a write that came before our delete.
	case v != remove:
		return e
	}
	// The finalizers that count are those of the latest copy.
	if latest, ok := shown(old, stored).(T); ok && latest.GetUID() == obj.GetUID() {
		if latest.GetDeletionTimestamp() != nil {
			return nil
		}
		if version := numeric(latest.GetResourceVersion()); sameUID(latest, obj) && version != "" && !newer(e.version, version) {
			obj = latest
		}
	}
	return c.deletion(key, obj)
}

// lingers reports whether obj, which looks due for removal, is known to be held by something unseen. That is so if the
// server has stored it in that state, or has changed it since.
func lingers[T metav1.Object](obj T, old *entry[T], stored metav1.Object) bool {
	if sameUID(stored, obj) && removal.Due(stored) {
		return true
	}
	return old != nil && sameUID(old.obj, obj) && removal.Due(old.obj) &&
		(old.kind == written || newer(obj.GetResourceVersion(), old.version))
}

// deletion returns the entry for a delete of obj, which is not terminating yet.
func (c *Cache[T]) deletion(key cache.ObjectName, obj T) *entry[T] {
	e := &entry[T]{key: key, obj: obj, kind: deleted, version: numeric(obj.GetResourceVersion())}
	grace := gracePeriod(obj)
	if original, ok := any(obj).(runtime.Object); ok && (len(obj.GetFinalizers()) > 0 || grace > 0) {
		if marked, ok := original.DeepCopyObject().(T); ok {
			marked.SetDeletionTimestamp(new(metav1.NewTime(c.options.Clock.Now().Add(time.Duration(grace) * time.Second))))
			marked.SetDeletionGracePeriodSeconds(&grace)
			e.obj, e.kind = marked, terminating
		}
	}
	return e
}

// gracePeriod returns the seconds for which the server keeps obj after a plain delete. Only a pod has any, and only while
// it is on a node and has not finished.
func gracePeriod(obj metav1.Object) int64 {
	pod, _ := obj.(*corev1.Pod)
	if u, ok := obj.(*unstructured.Unstructured); ok && u.GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Pod") {
		pod = &corev1.Pod{}
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, pod) // What does not convert has no node.
	}
	if pod == nil || pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return 0
	}
	return ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)
}
