package versioncache_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/test/harness"
	"github.com/tandem/tandem/versioncache"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, func(ctx context.Context) (teardown func(), err error) {
		cluster, err = harness.Start(ctx, harness.Options{NoControllerManager: true, NoScheduler: true})
		return cluster.Stop, err
	})
}

type object = *corev1.ConfigMap

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func named(name string, finalizers ...string) object {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: finalizers}}
}

// journal lists events by object name: a version for an add or update, or "gone".
type journal struct {
	mu     sync.Mutex
	events map[string][]string
}

func (j *journal) note(name, event string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.events == nil {
		j.events = map[string][]string{}
	}
	j.events[name] = append(j.events[name], event)
}

func (j *journal) noteVersion(obj metav1.Object) { j.note(obj.GetName(), obj.GetResourceVersion()) }

func (j *journal) await(t *testing.T, obj metav1.Object) {
	t.Helper()
	harness.Eventually(t, "an event to be delivered", func() error {
		j.mu.Lock()
		defer j.mu.Unlock()
		if !slices.Contains(j.events[obj.GetName()], obj.GetResourceVersion()) {
			return fmt.Errorf("none for %s at version %s", obj.GetName(), obj.GetResourceVersion())
		}
		return nil
	})
}

// host is a controller's client, informer and version cache, in a namespace of its own.
type host struct {
	namespace string
	client    typedcorev1.ConfigMapInterface
	versions  *versioncache.Cache[object]
	got, want journal
}

func startHost(t *testing.T) *host {
	versions, err := versioncache.New[object](versioncache.Options{})
	must(t, err)
	h := &host{namespace: cluster.Namespace(t), versions: versions}
	h.client = cluster.Client.CoreV1().ConfigMaps(h.namespace)
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(h.namespace))
	informer := cache.NewTypedSharedIndexInformer[object](factory.Core().V1().ConfigMaps().Informer())
	_, err = informer.AddTypedEventHandler(versions.TypedHandler(cache.TypedResourceEventHandlerFuncs[object]{
		AddFunc:    func(obj object) { h.got.noteVersion(obj) },
		UpdateFunc: func(_, obj object) { h.got.noteVersion(obj) },
		DeleteFunc: func(obj cache.DeletedObject[object]) { h.got.note(obj.GetName(), "gone") },
	}))
	must(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(t.Context().Done())
	return h
}

func (h *host) create(ctx context.Context, obj object) (object, error) {
	obj.Namespace = h.namespace
	return h.versions.Create(ctx, obj, versioncache.Skip, func(ctx context.Context) (object, error) {
		return h.client.Create(ctx, obj, metav1.CreateOptions{})
	})
}

func (h *host) update(ctx context.Context, obj object) (object, error) {
	return h.versions.Update(ctx, obj, versioncache.Skip, func(ctx context.Context) (object, error) {
		return h.client.Update(ctx, obj, metav1.UpdateOptions{})
	})
}

func (h *host) delete(ctx context.Context, obj object) error {
	return h.versions.Delete(ctx, obj, versioncache.Skip, func(ctx context.Context) error {
		return h.client.Delete(ctx, obj.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &obj.UID}})
	})
}

// verify waits for all events so far, and checks that exactly those wanted were delivered and no entry stays.
func (h *host) verify(t *testing.T) {
	t.Helper()
	last, err := h.client.Create(t.Context(), named("last"), metav1.CreateOptions{})
	must(t, err)
	h.want.noteVersion(last)
	h.got.await(t, last)
	if diff := cmp.Diff(h.want.events, h.got.events); diff != "" {
		t.Errorf("delivered events (-want +got):\n%s", diff)
	}
	if stats := h.versions.Stats(); stats.Entries != 0 {
		t.Errorf("entries stay: %+v", stats)
	}
}
