package versioncache_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/versioncache"
)

func TestIdleAppliesNeitherPileUpNorExpire(t *testing.T) {
	unversioned := v(0)
	unversioned.ResourceVersion = ""
	for _, obj := range []object{unversioned, v(3)} {
		clock := clocktesting.NewFakeClock(time.Now())
		versions, idle := newCache(t, versioncache.Options{Clock: clock}), answer(v(5))
		before := benchreport.Heap()
		for range 10_000 {
			_, err := versions.UpdateUnconditionally(t.Context(), obj, idle)
			must(t, err)
		}
		if kept := benchreport.Heap() - before; kept > 100_000 || !versions.Stale(v(4)) {
			t.Errorf("%.0f bytes are kept, and Stale is %t", kept, versions.Stale(v(4)))
		}
		clock.Step(time.Hour)
		if got := versions.Stats(); got != (versioncache.Stats{}) {
			t.Errorf("stats are %+v, want none", got)
		}
	}
}

func TestIdleApplyLeavesAnEarlierWriteSkipped(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		update(t, r.versions, v(5), v(6))
		_, err := r.versions.UpdateUnconditionally(t.Context(), v(5), answer(v(6)))
		must(t, err)
		r.events.OnUpdate(v(5), v(6))
		r.expect(t)
	})
}

func TestWriteIsRecordedUnderTheKeyOfItsAnswer(t *testing.T) {
	bare := func(version int) object {
		obj := v(version)
		obj.Namespace = ""
		return obj
	}
	bothWays(t, func(t *testing.T, r rig) {
		_, err := r.versions.Create(t.Context(), bare(0), versioncache.Skip, answer(v(5)))
		must(t, err)
		update(t, r.versions, bare(5), v(6))
		if !r.versions.Stale(v(5)) {
			t.Error("the first version is not stale")
		}
		r.events.OnAdd(v(5), false)
		r.events.OnUpdate(v(5), v(6))
		r.expect(t)
	})
}

func TestObjectThatOutlivesItsApparentReleaseLeavesNoEntry(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		update(t, r.versions, terminating(v(5)), terminating(v(5)))
		r.events.OnUpdate(terminating(v(5)), terminating(v(6)))
		r.expect(t, "update a 5-6")
	})
}

func TestIdleUpdateOfATerminatingNamespaceIsNoDeletion(t *testing.T) {
	versions, err := versioncache.New[*corev1.Namespace](versioncache.Options{})
	must(t, err)
	namespace := &corev1.Namespace{ObjectMeta: terminating(v(5)).ObjectMeta}
	namespace.Namespace, namespace.Spec.Finalizers = "", []corev1.FinalizerName{corev1.FinalizerKubernetes}
	lock, err := versions.Lock(t.Context(), cache.MetaObjectToName(namespace))
	must(t, err)
	defer lock.Unlock()
	lock.RecordUpdate("5", namespace, versioncache.Skip)
	if _, deleted := lock.LastWrite(); deleted {
		t.Error("it counts as deleted")
	}
}
