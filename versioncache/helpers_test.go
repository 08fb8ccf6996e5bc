package versioncache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/versioncache"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type object = *corev1.ConfigMap

var errLost = errors.New("the answer was lost")

func at(name string, uid types.UID, version int) object {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: "default", Name: name, UID: uid, ResourceVersion: strconv.Itoa(version),
	}}
}

// v returns the object that most tests are about.
func v(version int) object { return at("a", "first", version) }

var keyA = cache.NewObjectName("default", "a")

func terminating(obj object, finalizers ...string) object {
	obj.DeletionTimestamp, obj.Finalizers = &metav1.Time{}, finalizers
	return obj
}

func answer(obj object) func(context.Context) (object, error) {
	return func(context.Context) (object, error) { return obj, nil }
}

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

func newCache(tb testing.TB, opts versioncache.Options) *versioncache.Cache[object] {
	versions, err := versioncache.New[object](opts)
	must(tb, err)
	return versions
}

func create(tb testing.TB, versions *versioncache.Cache[object], obj object) {
	_, err := versions.Create(tb.Context(), obj, versioncache.Skip, answer(obj))
	must(tb, err)
}

func update(tb testing.TB, versions *versioncache.Cache[object], from, to object) {
	_, err := versions.Update(tb.Context(), from, versioncache.Skip, answer(to))
	must(tb, err)
}

func remove(tb testing.TB, versions *versioncache.Cache[object], obj object) {
	must(tb, versions.Delete(tb.Context(), obj, versioncache.Skip, func(context.Context) error { return nil }))
}

// slowUpdate starts an update inside a synctest bubble. The function it returns answers it and waits for the effects.
func slowUpdate(t *testing.T, versions *versioncache.Cache[object], from object) func(object, error) {
	var (
		result   object
		failure  error
		answered = make(chan struct{})
	)
	go func() {
		_, err := versions.Update(t.Context(), from, versioncache.Skip, func(context.Context) (object, error) {
			<-answered
			return result, failure
		})
		if !errors.Is(err, failure) {
			t.Errorf("Update returned %v, want %v", err, failure)
		}
	}()
	synctest.Wait()
	return func(obj object, err error) {
		result, failure = obj, err
		close(answered)
		synctest.Wait()
	}
}

// recorder is a handler that notes its calls.
type recorder struct {
	mu    sync.Mutex
	calls []string
	hook  func(call string) // If set, runs inside each call.
}

func (r *recorder) note(format string, args ...any) {
	call := fmt.Sprintf(format, args...)
	r.mu.Lock()
	r.calls = append(r.calls, call)
	r.mu.Unlock()
	if r.hook != nil {
		r.hook(call)
	}
}

func (r *recorder) OnAdd(obj any, initial bool) {
	if o := obj.(object); initial {
		r.note("list %s %s", o.Name, o.ResourceVersion)
	} else {
		r.note("add %s %s", o.Name, o.ResourceVersion)
	}
}

func (r *recorder) OnUpdate(oldObj, newObj any) {
	r.note("update %s %s-%s", newObj.(object).Name, oldObj.(object).ResourceVersion, newObj.(object).ResourceVersion)
}

func (r *recorder) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		r.note("tombstone %s", tombstone.Key)
		return
	}
	r.note("delete %s %s", obj.(object).Name, obj.(object).ResourceVersion)
}

// expect checks the calls since it was last called.
func (r *recorder) expect(t *testing.T, want ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.calls, want) {
		t.Errorf("delivered %q, want %q", r.calls, want)
	}
	r.calls = nil
}

// predicates puts the plain functions in front of a handler, the way controller-runtime does.
type predicates struct {
	versions *versioncache.Cache[object]
	inner    cache.ResourceEventHandler
}

func (p predicates) OnAdd(obj any, initial bool) {
	if p.versions.AllowCreate(obj.(object), initial) {
		p.inner.OnAdd(obj, initial)
	}
}

func (p predicates) OnUpdate(oldObj, newObj any) {
	if p.versions.AllowUpdate(oldObj.(object), newObj.(object)) {
		p.inner.OnUpdate(oldObj, newObj)
	}
}

func (p predicates) OnDelete(obj any) {
	last, _ := obj.(object)
	tombstone, unknown := obj.(cache.DeletedFinalStateUnknown)
	if unknown {
		last, _ = tombstone.Obj.(object)
	}
	if p.versions.AllowDelete(last, unknown) {
		p.inner.OnDelete(obj)
	}
}

// rig is a cache with a recorder behind it.
type rig struct {
	*recorder
	versions *versioncache.Cache[object]
	events   cache.ResourceEventHandler
}

func newRig(t *testing.T, opts versioncache.Options) rig {
	r := rig{recorder: &recorder{}, versions: newCache(t, opts)}
	r.events = r.versions.Handler(r.recorder)
	return r
}

func (r rig) expectEntries(t *testing.T, want int) {
	t.Helper()
	if got := r.versions.Stats().Entries; got != want {
		t.Errorf("%d entries, want %d", got, want)
	}
}

// withHandler runs test in a bubble, and checks that it leaves no entry.
func withHandler(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, versioncache.Options{})
		test(t, r)
		r.expectEntries(t, 0)
	})
}

// bothWays is withHandler, and then the same with the predicate functions.
func bothWays(t *testing.T, test func(*testing.T, rig)) {
	t.Run("handler", func(t *testing.T) { withHandler(t, test) })
	t.Run("predicates", func(t *testing.T) {
		withHandler(t, func(t *testing.T, r rig) {
			r.events = predicates{r.versions, r.recorder}
			test(t, r)
		})
	})
}
