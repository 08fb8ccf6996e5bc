package assumecache_test

import (
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
)

func TestObjectWithoutItsIdentityIsRefusedAndChangesNothing(t *testing.T) {
	base := held(pv("a", "u", 5, "gold"))
	for _, recorded := range []bool{false, true} {
		r := newRig(t, assumecache.Options{}, pv("c", "w", 4, "gold"))
		if recorded {
			check(t, r.RecordCreate(base))
		} else {
			r.put(base)
		}
		wantError(t, r.RecordCreate(pv("b", "v", 0, "gold")), "dry run")
		wantError(t, r.RecordUpdate(pv("a", "", 0, "silver")), "no UID")
		wantError(t, r.RecordDelete(pv("a", "", 0, "")), "no UID")
		wantError(t, r.RecordDelete(pv("a", "", 5, "")), "no UID")
		wantError(t, r.RecordDelete(dying(pv("a", "", 0, ""))), "no UID")
		wantError(t, r.RecordDelete(pv("a", "earlier", 0, "")), "no resource version")
		a := r.assume(withClass(base, "silver"))
		wantError(t, a.Commit(pv("a", "", 0, "bronze")), "no UID")
		r.want(withClass(base, "silver"), pv("c", "w", 4, "gold"))
		a.Restore()
		r.want(base, pv("c", "w", 4, "gold"))
	}
}

func TestDeleteByNameOfAnUnknownObjectHidesNoLaterOne(t *testing.T) {
	for _, stub := range []*volume{pv("a", "", 0, ""), dying(pv("a", "", 0, ""))} {
		for _, recorded := range []bool{false, true} {
			r, later := newRig(t, assumecache.Options{}), pv("a", "u", 5, "gold")
			check(t, r.RecordDelete(stub))
			if recorded {
				check(t, r.RecordCreate(later))
			} else {
				r.put(later)
			}
			r.want(later)
		}
	}
}

func TestDeleteByUIDKnowsTheFinalizersOfTheCachesCopy(t *testing.T) {
	for _, version := range []int{0, 5} {
		r := newRig(t, assumecache.Options{}, held(pv("a", "u", 5, "gold")))
		check(t, r.RecordDelete(pv("a", "u", version, "")))
		r.want(dying(pv("a", "u", 5, "gold")))
	}
}

func TestFakeObjectsWithoutVersionsAreNotTakenForDryRuns(t *testing.T) {
	stamped := pv("b", "v", 0, "gold")
	stamped.CreationTimestamp = metav1.Now()
	r := newRig(t, assumecache.Options{}, pv("a", "u", 0, "gold"))
	check(t, r.RecordCreate(stamped))
	r.want(pv("a", "u", 0, "gold"), stamped)

	r = newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	check(t, r.RecordCreate(pv("b", "", 0, "gold")))
	r.want(pv("a", "u", 5, "gold"), pv("b", "", 0, "gold"))
}

func TestObjectOfAnotherKindIsRefused(t *testing.T) {
	loose := func(apiVersion, kind, name string) metav1.Object {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name, "uid": "u", "resourceVersion": "5"},
		}}
	}
	for stored, others := range map[metav1.Object][]metav1.Object{
		pv("a", "u", 5, "gold"): {&autoscalingv1.Scale{ObjectMeta: pv("a", "u", 5, "").ObjectMeta}},
		loose("example.com/v1", "Widget", "a"): {
			loose("policy/v1", "Eviction", "a"), loose("example.com/v2", "Widget", "a"), loose("example.com/v1", "Gadget", "b"),
		},
	} {
		informer := &manualInformer{store: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})}
		c, err := assumecache.New[metav1.Object](informer, assumecache.Options{})
		check(t, err)
		t.Cleanup(c.Close)
		informer.put(stored)
		informer.deliver()
		for _, other := range others {
			wantError(t, c.RecordUpdate(other), "the informer holds")
			wantError(t, c.RecordDelete(other), "the informer holds")
		}
		_, err = c.Assume(others[0])
		wantError(t, err, "the informer holds")
		if list, err := c.List(); err != nil || len(list) != 1 || list[0] != stored {
			t.Errorf("got %v, %v", list, err)
		}
	}
}
