package assumecache_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type volume = corev1.PersistentVolume

// plainIndex is by class too, but is not a fast index, so that every check covers both ways of listing.
const plainIndex = "plain"

var classes = []string{"gold", "silver", "bronze"}

func byClass(item any) ([]string, error) {
	return []string{item.(*volume).Spec.StorageClassName}, nil
}

// pv makes a volume. Version 0 stands for none.
func pv(name, uid string, version int, class string) *volume {
	v := &volume{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(uid)}}
	v.Spec.StorageClassName = class
	if version > 0 {
		v.ResourceVersion = strconv.Itoa(version)
	}
	return v
}

func withClass(v *volume, class string) *volume {
	v = v.DeepCopy()
	v.Spec.StorageClassName = class
	return v
}

func held(v *volume) *volume {
	v.Finalizers = []string{"example.com/hold"}
	return v
}

func dying(v *volume) *volume {
	v.DeletionTimestamp = new(metav1.Unix(1, 0))
	return v
}

func key(name string) cache.ObjectName { return cache.ObjectName{Name: name} }

func describe(v *volume) string {
	text := fmt.Sprintf("%s/%s@%s:%s", v.Name, v.UID, v.ResourceVersion, v.Spec.StorageClassName)
	if v.DeletionTimestamp != nil {
		text += " terminating"
	}
	return text
}

func describeAll(list []*volume) string {
	var texts []string
	for _, v := range list {
		texts = append(texts, describe(v))
	}
	slices.Sort(texts)
	return strings.Join(texts, ", ")
}

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// manualInformer has a real store, which the test changes, and a handler that runs only when the test says so.
type manualInformer struct {
	store cache.Indexer

	mu      sync.Mutex
	handler cache.ResourceEventHandler
	events  []func(cache.ResourceEventHandler)
}

func newManualInformer() *manualInformer {
	return &manualInformer{store: cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, cache.Indexers{plainIndex: byClass})}
}

func (m *manualInformer) GetIndexer() cache.Indexer          { return m.store }
func (m *manualInformer) AddIndexers(i cache.Indexers) error { return m.store.AddIndexers(i) }

func (m *manualInformer) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error { return nil }

func (m *manualInformer) AddEventHandlerWithOptions(h cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	m.handler = h
	return nil, nil
}

func (m *manualInformer) enqueue(event func(cache.ResourceEventHandler)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, event)
}

func (m *manualInformer) put(obj metav1.Object) {
	_ = m.store.Update(obj)
	m.enqueue(func(h cache.ResourceEventHandler) { h.OnAdd(obj, false) })
}

func (m *manualInformer) remove(obj metav1.Object) {
	_ = m.store.Delete(obj)
	m.enqueue(func(h cache.ResourceEventHandler) { h.OnDelete(obj) })
}

func (m *manualInformer) relist(version int, volumes ...*volume) {
	before := m.store.List()
	var items []any
	for _, v := range volumes {
		items = append(items, v)
	}
	_ = m.store.Replace(items, strconv.Itoa(version))
	for _, old := range before {
		if _, kept, _ := m.store.Get(old); !kept {
			m.enqueue(func(h cache.ResourceEventHandler) { h.OnDelete(cache.DeletedFinalStateUnknown{Obj: old}) })
		}
	}
	for _, v := range volumes {
		m.enqueue(func(h cache.ResourceEventHandler) { h.OnAdd(v, false) })
	}
}

// deliver runs the handler for the waiting events.
func (m *manualInformer) deliver() {
	m.mu.Lock()
	events := m.events
	m.events = nil
	m.mu.Unlock()
	for _, event := range events {
		event(m.handler)
	}
}

// rig is a volume cache on a manualInformer.
type rig struct {
	*assumecache.Volumes
	*manualInformer
	t failer
}

func newRig(t *testing.T, options assumecache.Options, volumes ...*volume) *rig {
	t.Helper()
	r := openRig(t, newManualInformer(), options)
	t.Cleanup(r.Close)
	for _, v := range volumes {
		r.put(v)
	}
	r.deliver()
	return r
}

func openRig(t failer, informer *manualInformer, options assumecache.Options) *rig {
	volumes, err := assumecache.NewVolumes(informer, options)
	check(t, err)
	return &rig{volumes, informer, t}
}

func (r *rig) assume(volumes ...*volume) *assumecache.Assumption[*volume] {
	r.t.Helper()
	a, err := r.Assume(volumes...)
	check(r.t, err)
	return a
}

// want checks all ways of reading, both before and after the handler has run.
func (r *rig) want(volumes ...*volume) {
	r.t.Helper()
	for range 2 {
		for _, read := range reads {
			read(r.t, r.Volumes, volumes)
		}
		r.deliver()
	}
}

// reads are the ways to read a cache of volumes named a, b and c. Each compares what it reads with want.
var reads = []func(t failer, c *assumecache.Volumes, want []*volume){
	func(t failer, c *assumecache.Volumes, want []*volume) {
		t.Helper()
		wantClasses(t, "ByClass", c.ByClass, want)
	},
	func(t failer, c *assumecache.Volumes, want []*volume) {
		t.Helper()
		wantClasses(t, "ByIndex", func(class string) ([]*volume, error) { return c.ByIndex(plainIndex, class) }, want)
	},
	func(t failer, c *assumecache.Volumes, want []*volume) {
		t.Helper()
		got, err := c.List()
		check(t, err)
		wantList(t, "List", got, want)
	},
	func(t failer, c *assumecache.Volumes, want []*volume) {
		t.Helper()
		var got []*volume
		for _, name := range []string{"a", "b", "c"} {
			if v, err := c.Get(key(name)); !apierrors.IsNotFound(err) {
				check(t, err)
				got = append(got, v)
			}
		}
		wantList(t, "Get", got, want)
	},
}

func wantClasses(t failer, how string, list func(string) ([]*volume, error), want []*volume) {
	t.Helper()
	for _, class := range classes {
		got, err := list(class)
		check(t, err)
		wantList(t, how+" "+class, got, slices.DeleteFunc(slices.Clone(want), func(v *volume) bool { return v.Spec.StorageClassName != class }))
	}
}

func wantList(t failer, how string, got, want []*volume) {
	t.Helper()
	if describeAll(got) != describeAll(want) {
		t.Fatalf("%s: got [%s], want [%s]", how, describeAll(got), describeAll(want))
	}
}

func wantError(t failer, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func wantConflict(t failer, err error) {
	t.Helper()
	if !apierrors.IsConflict(err) {
		t.Fatalf("got error %v, want a Conflict", err)
	}
}
