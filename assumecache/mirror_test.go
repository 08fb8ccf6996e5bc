package assumecache_test

import (
	"testing"

	"k8s.io/client-go/tools/cache"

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
