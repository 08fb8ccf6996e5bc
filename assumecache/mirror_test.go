package assumecache_test

import (
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/tandem/tandem/assumecache"
)

// watchedStore tells of each look-up before it answers.
type watchedStore struct {
	cache.Indexer
	beforeGet func(key string)
}

func (s *watchedStore) GetByKey(key string) (any, bool, error) {
	s.beforeGet(key)
	return s.Indexer.GetByKey(key)
}

func TestChangeDuringAQueryDoesNotCostAPassOverAllObjects(t *testing.T) {
	informer := newManualInformer()
	store := &watchedStore{informer.store, func(string) {}}
	informer.store = store
	for _, v := range manyVolumes(100, "") {
		check(t, store.Add(v))
	}
	r := openRig(t, informer, assumecache.Options{})
	defer r.Close()
	_, err := r.ByClass("gold")
	check(t, err)

	reads := 0
	store.beforeGet = func(name string) {
		if reads++; reads == 1 {
			check(t, store.Update(pv(name, "u", 1000, "gold")))
		}
	}
	list, err := r.ByClass("gold")
	check(t, err)
	if len(list) != 1 || reads > 3 {
		t.Errorf("got %s after %d look-ups, want one volume after at most 3", describeAll(list), reads)
	}
}

func TestFastIndexesWithSeveralValuesAgreeWithTheInformers(t *testing.T) {
	setDefault(t, "rapid.seed", "1")
	byMode := func(item any) ([]string, error) { return item.(*volume).Spec.MountOptions, nil }
	modes := []string{"ro", "soft", "sync"}
	rapid.Check(t, func(t *rapid.T) {
		informer := newManualInformer()
		check(t, informer.AddIndexers(cache.Indexers{"mode": byMode}))
		r := openRig(t, informer, assumecache.Options{FastIndexes: []string{"mode", plainIndex}})
		defer r.Close()
		for version := range 20 {
			v := pv(rapid.SampledFrom(names).Draw(t, "name"), "u", version+1, rapid.SampledFrom(classes).Draw(t, "class"))
			v.Spec.MountOptions = rapid.SliceOfN(rapid.SampledFrom(modes), 0, 4).Draw(t, "modes")
			r.put(v)
			for _, query := range []struct {
				index  string
				values []string
			}{{"mode", modes}, {plainIndex, classes}} {
				for _, value := range query.values {
					got, err := r.ByIndex(query.index, value)
					check(t, err)
					items, err := informer.store.ByIndex(query.index, value)
					check(t, err)
					if len(got) != len(items) || slices.ContainsFunc(items, func(item any) bool { return !slices.Contains(got, item.(*volume)) }) {
						t.Fatalf("%s %s: got %s, want %v", query.index, value, describeAll(got), items)
					}
				}
			}
		}
	})
}

func TestFastIndexLetsGoOfOldCopiesWithoutAQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, assumecache.Options{})
		for i, change := range []func(metav1.Object){r.put, r.remove} {
			old := pv("a", "u", 2*i+1, "gold")
			r.put(old)
			r.want(old)
			kept := weak.Make(old)
			time.Sleep(time.Hour) // The worker of an idle cache has to start again.
			change(pv("a", "u", 2*i+2, "gold"))
			r.deliver()
			time.Sleep(2 * time.Second)
			if runtime.GC(); kept.Value() != nil {
				t.Errorf("change %d: the old copy is still in memory", i)
			}
		}
	})
}
