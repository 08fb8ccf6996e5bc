package contract

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tandem/tandem/test/harness"
)

type (
	claim  = corev1.PersistentVolumeClaim
	volume = corev1.PersistentVolume
)

// world is one case's corner of a cluster: a namespace, whose name is also that
// of the case's class and the prefix of its volumes.
type world struct {
	*testing.T
	backend
	ctx       context.Context
	namespace string

	namespaces objects[*corev1.Namespace]
	claims     objects[*claim]
	volumes    objects[*volume]
	pods       objects[*corev1.Pod]
}

func newWorld(t *testing.T, b backend) *world {
	w, core := &world{T: t, backend: b, ctx: t.Context()}, b.client.CoreV1()
	w.namespaces = objects[*corev1.Namespace]{core.Namespaces(), w}
	w.namespace = w.namespaces.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "case-"}}).Name
	w.claims = objects[*claim]{core.PersistentVolumeClaims(w.namespace), w}
	w.volumes = objects[*volume]{core.PersistentVolumes(), w}
	w.pods = objects[*corev1.Pod]{core.Pods(w.namespace), w}
	return w
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) refused(what string, err error, want metav1.StatusReason) {
	w.Helper()
	if got := apierrors.ReasonForError(err); got != want {
		w.Errorf("%s: got %q (%v), want %s", what, got, err, want)
	}
}

func same[T any](w *world, what string, got, want T) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// failure drops a call's result.
func failure[T any](_ T, err error) error { return err }

type typedClient[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// objects is a typed client with short forms. Those named try return the
// server's error, and the others fail the case.
type objects[T metav1.Object] struct {
	typedClient[T]
	w *world
}

func (o objects[T]) must(obj T, err error) T {
	o.w.Helper()
	o.w.ok(err)
	return obj
}

func (o objects[T]) tryCreate(obj T) error {
	return failure(o.Create(o.w.ctx, obj, metav1.CreateOptions{}))
}

func (o objects[T]) tryUpdate(obj T) error {
	return failure(o.Update(o.w.ctx, obj, metav1.UpdateOptions{}))
}

func (o objects[T]) tryPatch(name, patch string) error {
	return failure(o.Patch(o.w.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

func (o objects[T]) create(obj T) T {
	o.w.Helper()
	return o.must(o.Create(o.w.ctx, obj, metav1.CreateOptions{}))
}

func (o objects[T]) update(obj T) T {
	o.w.Helper()
	return o.must(o.Update(o.w.ctx, obj, metav1.UpdateOptions{}))
}

func (o objects[T]) get(name string) T {
	o.w.Helper()
	return o.must(o.Get(o.w.ctx, name, metav1.GetOptions{}))
}

func (o objects[T]) patch(name, patch string, subresource ...string) T {
	o.w.Helper()
	return o.must(o.Patch(o.w.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

func (o objects[T]) delete(name string) {
	o.w.Helper()
	o.w.ok(o.Delete(o.w.ctx, name, metav1.DeleteOptions{}))
}

func (o objects[T]) await(name, what string, condition func(T) bool) (obj T) {
	o.w.Helper()
	harness.Eventually(o.w, name+" "+what, func() (err error) {
		if obj, err = o.Get(o.w.ctx, name, metav1.GetOptions{}); err == nil && !condition(obj) {
			return fmt.Errorf("it is %v", obj)
		}
		return err
	})
	return obj
}

func (o objects[T]) awaitGone(name string) {
	o.w.Helper()
	harness.Eventually(o.w, name+" to go", func() error {
		obj, err := o.Get(o.w.ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(fmt.Errorf("it is %v", obj), err)
	})
}

// watch returns a function that waits for the next event.
func (o objects[T]) watch(opts metav1.ListOptions) func() (watch.EventType, T) {
	o.w.Helper()
	watcher, err := o.Watch(o.w.ctx, opts)
	o.w.ok(err)
	o.w.Cleanup(watcher.Stop)
	return func() (watch.EventType, T) {
		o.w.Helper()
		var event watch.Event
		select {
		case event = <-watcher.ResultChan():
		case <-time.After(harness.Patience):
		}
		obj, ok := event.Object.(T)
		if !ok {
			o.w.Fatalf("got %v, want an event with an object", event)
		}
		return event.Type, obj
	}
}

func (o objects[T]) watchAfter(obj T) func() (watch.EventType, T) {
	o.w.Helper()
	return o.watch(metav1.ListOptions{ResourceVersion: obj.GetResourceVersion(), FieldSelector: "metadata.name=" + obj.GetName()})
}
