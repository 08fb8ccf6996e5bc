package assumecache_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
)

// The volumes here stand for a Namespace whose spec the cache cannot see: terminating, without finalizers, yet stored.
func TestObjectHeldBySomethingUnseenIsNotKeptHidden(t *testing.T) {
	at := func(version int) *volume { return dying(pv("a", "u", version, "gold")) }
	t.Run("stored as terminating", func(t *testing.T) {
		r := newRig(t, assumecache.Options{}, at(5))
		check(t, r.RecordUpdate(at(6)))
		r.want(at(6))
		r.put(at(6))
		r.put(at(7))
		r.want(at(7))
	})
	t.Run("stored as live", func(t *testing.T) {
		r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
		check(t, r.RecordUpdate(at(6)))
		r.put(at(6))
		r.want(at(6))
	})
	t.Run("written again", func(t *testing.T) {
		r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
		check(t, r.RecordUpdate(at(6)))
		check(t, r.RecordUpdate(at(7)))
		check(t, r.RecordUpdate(at(6)))
		r.want(at(7))
		r.put(at(6))
		r.want(at(7))
	})
}

func TestDeleteOfATerminatingCopyWithoutFinalizersHidesForGood(t *testing.T) {
	at := func(version int) *volume { return dying(pv("a", "u", version, "gold")) }
	for _, stored := range []*volume{pv("a", "u", 5, "gold"), held(at(5)), at(5)} {
		r := newRig(t, assumecache.Options{}, stored)
		check(t, r.RecordUpdate(at(5)))
		check(t, r.RecordDelete(at(5)))
		r.want()
		check(t, r.RecordUpdate(at(7)))
		r.put(at(6))
		r.want()
	}
}

func TestDeleteOfAnObjectInItsGracePeriodLeavesItVisible(t *testing.T) {
	graceful := dying(pv("a", "u", 5, "gold"))
	graceful.DeletionGracePeriodSeconds = new(int64(30))
	r := newRig(t, assumecache.Options{}, graceful)
	check(t, r.RecordDelete(graceful.DeepCopy()))
	r.want(graceful)
}

func TestNamespaceShowsWhileItsSpecHoldsIt(t *testing.T) {
	informer := &manualInformer{store: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})}
	namespaces, err := assumecache.New[*corev1.Namespace](informer, assumecache.Options{})
	check(t, err)
	defer namespaces.Close()
	stored := &corev1.Namespace{ObjectMeta: pv("a", "u", 5, "").ObjectMeta}
	stored.Spec.Finalizers = []corev1.FinalizerName{corev1.FinalizerKubernetes}
	informer.put(stored)

	answer := &corev1.Namespace{ObjectMeta: dying(pv("a", "u", 6, "")).ObjectMeta, Spec: stored.Spec}
	check(t, namespaces.RecordUpdate(answer))
	if got, err := namespaces.Get(key("a")); got != answer {
		t.Fatalf("got %v, %v, want the answer", got, err)
	}
	check(t, namespaces.RecordUpdate(&corev1.Namespace{ObjectMeta: answer.ObjectMeta}))
	if _, err := namespaces.Get(key("a")); !apierrors.IsNotFound(err) {
		t.Fatalf("got %v after it was finalized, want NotFound", err)
	}
}
