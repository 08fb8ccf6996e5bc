package assumecache_test

import (
	"fmt"
	"testing"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/internal/benchreport"
)

func TestLateAnswerDoesNotMoveAnObjectBackwards(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	check(t, r.RecordUpdate(pv("a", "u", 7, "bronze")))
	check(t, r.RecordUpdate(pv("a", "u", 6, "silver")))
	r.want(pv("a", "u", 7, "bronze"))
	r.put(pv("a", "u", 6, "silver"))
	r.want(pv("a", "u", 7, "bronze"))
	r.put(pv("a", "u", 10, "gold"))
	r.want(pv("a", "u", 10, "gold"))
}

func TestOurCreateAndDeleteShowAtOnce(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	check(t, r.RecordCreate(pv("b", "v", 6, "gold")))
	check(t, r.RecordDelete(pv("a", "u", 5, "gold")))
	r.want(pv("b", "v", 6, "gold"))
	check(t, r.RecordDelete(pv("b", "v", 6, "gold")))
	r.want()
	r.put(pv("b", "v", 6, "gold"))
	r.want()
	r.remove(pv("a", "u", 7, "gold"))
	r.remove(pv("b", "v", 8, "gold"))
	r.want()
	if stats := r.Stats(); stats != (assumecache.Stats{}) {
		t.Fatalf("left over: %+v", stats)
	}
}

// versionless is a store as it is when client-go's AtomicFIFO gate is off.
type versionless struct{ cache.Indexer }

func (versionless) LastStoreSyncResourceVersion() string { return "" }

func TestAnswerAfterTheDeleteEventDoesNotBringTheObjectBack(t *testing.T) {
	for _, storeHasVersion := range []bool{true, false} {
		t.Run(fmt.Sprint("store has a version: ", storeHasVersion), func(t *testing.T) {
			informer := newManualInformer()
			if !storeHasVersion {
				informer.store = versionless{informer.store}
			}
			r := openRig(t, informer, assumecache.Options{})
			defer r.Close()
			r.put(pv("a", "u", 5, "gold"))
			a := r.assume(pv("a", "u", 5, "silver"))
			r.remove(pv("a", "u", 7, "silver"))
			r.want()
			check(t, a.Commit(pv("a", "u", 6, "silver")))
			check(t, r.RecordCreate(pv("a", "u", 5, "gold")))
			r.want()
			check(t, r.RecordCreate(pv("a", "v", 8, "gold")))
			r.want(pv("a", "v", 8, "gold"))
			r.put(pv("a", "v", 8, "gold"))
			r.remove(pv("a", "v", 9, "gold"))
			r.deliver()
			r.want()
		})
	}
}

func TestAnswerToRemovingTheLastFinalizerHidesTheObject(t *testing.T) {
	r := newRig(t, assumecache.Options{}, held(pv("a", "u", 5, "gold")))
	answer := dying(pv("a", "u", 6, "gold"))
	check(t, r.RecordUpdate(answer))
	r.want()
	r.put(dying(held(pv("a", "u", 6, "gold"))))
	check(t, r.RecordDelete(held(pv("a", "u", 5, "gold"))))
	r.want()
	r.remove(dying(held(pv("a", "u", 7, "gold"))))
	check(t, r.RecordUpdate(answer))
	r.want()
}

func TestDeletedObjectWithFinalizersShowsAsTerminating(t *testing.T) {
	original := held(pv("a", "u", 5, "gold"))
	r := newRig(t, assumecache.Options{}, original)
	check(t, r.RecordDelete(original))
	r.want(dying(pv("a", "u", 5, "gold")))
	if original.DeletionTimestamp != nil {
		t.Fatal("the informer's object was changed")
	}
	r.put(held(pv("a", "u", 6, "silver")))
	r.want(dying(pv("a", "u", 6, "silver")))
	check(t, r.RecordUpdate(held(pv("a", "u", 7, "bronze"))))
	check(t, r.RecordDelete(original))
	r.put(held(pv("a", "u", 7, "bronze")))
	r.want(dying(pv("a", "u", 7, "bronze")))
	r.put(dying(held(pv("a", "u", 8, "bronze"))))
	check(t, r.RecordDelete(dying(held(pv("a", "u", 8, "bronze")))))
	r.want(dying(pv("a", "u", 8, "bronze")))
}

func TestObjectThatOutlivesItsDeleteIsNotKeptHidden(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	check(t, r.RecordDelete(pv("a", "u", 5, "gold")))
	graceful := dying(pv("a", "u", 6, "gold"))
	graceful.DeletionGracePeriodSeconds = new(int64(30))
	r.put(graceful)
	r.want(graceful)
}

func TestRecreatedObjectWins(t *testing.T) {
	old, fresh := pv("a", "u", 5, "gold"), pv("a", "v", 9, "silver")
	before := map[string]func(*rig){
		"assumed": func(r *rig) { r.assume(withClass(old, "bronze")) },
		"updated": func(r *rig) { check(r.t, r.RecordUpdate(pv("a", "u", 6, "bronze"))) },
		"deleted": func(r *rig) { check(r.t, r.RecordDelete(old)) },
	}
	recreate := map[string]func(*rig){
		"two events": func(r *rig) { r.remove(pv("a", "u", 8, "gold")); r.put(fresh) },
		"relist":     func(r *rig) { r.relist(12, fresh) },
		"by us":      func(r *rig) { check(r.t, r.RecordCreate(fresh)) },
	}
	for first, prepare := range before {
		for second, replace := range recreate {
			t.Run(first+", "+second, func(t *testing.T) {
				r := newRig(t, assumecache.Options{}, old)
				prepare(r)
				replace(r)
				r.want(fresh)
				check(t, r.RecordUpdate(pv("a", "u", 7, "bronze")))
				check(t, r.RecordDelete(old))
				r.want(fresh)
			})
		}
	}
}

func TestRelistToLowerVersionsIsFollowed(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("c", "w", 10, "gold"), pv("a", "u", 100, "gold"))
	check(t, r.RecordCreate(pv("b", "v", 101, "gold")))
	check(t, r.RecordDelete(pv("c", "w", 10, "gold")))
	r.assume(pv("a", "u", 100, "silver"))
	r.relist(50, pv("a", "u", 40, "bronze"), pv("c", "w", 10, "gold"))
	r.want(pv("a", "u", 40, "bronze"), pv("c", "w", 10, "gold"))
	check(t, r.RecordUpdate(pv("a", "u", 51, "silver")))
	r.want(pv("a", "u", 51, "silver"), pv("c", "w", 10, "gold"))
}

func TestManyUnconfirmedWritesAreVisibleAndTheirMemoryIsReturned(t *testing.T) {
	const count = 10_000
	r := newRig(t, assumecache.Options{})
	before := benchreport.Heap()
	for i := range count {
		check(t, r.RecordCreate(pv(fmt.Sprint("pv-", i), fmt.Sprint("uid-", i), i+1, "gold")))
	}
	for i := range count {
		_, err := r.Get(key(fmt.Sprint("pv-", i)))
		check(t, err)
	}
	fast, err := r.ByClass("gold")
	check(t, err)
	plain, err := r.ByIndex(plainIndex, "gold")
	check(t, err)
	all, err := r.List()
	check(t, err)
	if len(fast) != count || len(plain) != count || len(all) != count || r.Stats().Recorded != count {
		t.Fatalf("listed %d, %d and %d, with %+v", len(fast), len(plain), len(all), r.Stats())
	}
	full := benchreport.Heap() - before
	r.store.Bookmark(fmt.Sprint(count))
	r.want()
	if left := benchreport.Heap() - before; left > full/200 {
		t.Fatalf("%.0f of %.0f bytes are still in use", left, full)
	}
}

func TestWritesShowWithoutNumericVersions(t *testing.T) {
	for name, opaque := range map[string]bool{"empty": false, "not a number": true} {
		t.Run(name, func(t *testing.T) {
			at := func(class string) *volume {
				v := pv("a", "", 0, class)
				if opaque {
					v.ResourceVersion = "v-" + class
				}
				return v
			}
			r := newRig(t, assumecache.Options{})
			check(t, r.RecordCreate(at("gold")))
			check(t, r.assume(withClass(at("gold"), "silver")).Commit(at("silver")))
			r.put(at("gold"))
			r.want(at("silver"))
			check(t, r.RecordDelete(at("silver")))
			r.put(at("silver"))
			r.want()
			r.remove(at("silver"))
			check(t, r.RecordUpdate(at("silver")))
			r.want()

			check(t, r.RecordCreate(at("bronze")))
			r.want(at("bronze"))
			r.put(at("bronze"))
			r.remove(at("bronze"))
			r.deliver()
			r.want()

			r.put(at("gold"))
			check(t, r.RecordCreate(at("gold")))
			if stats := r.Stats(); stats != (assumecache.Stats{}) {
				t.Fatalf("left over: %+v", stats)
			}
		})
	}
}

func TestDeleteAndCreateShowWithVersionsButNoUIDs(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "", 5, "gold"))
	check(t, r.RecordDelete(pv("a", "", 5, "gold")))
	r.want()
	check(t, r.RecordCreate(pv("a", "", 7, "silver")))
	r.remove(pv("a", "", 6, "gold"))
	r.want(pv("a", "", 7, "silver"))
}

func TestObjectThatReentersTheSelectorShows(t *testing.T) {
	for _, storeHasVersion := range []bool{true, false} {
		informer := newManualInformer()
		if !storeHasVersion {
			informer.store = versionless{informer.store}
		}
		r := openRig(t, informer, assumecache.Options{})
		t.Cleanup(r.Close)
		r.put(pv("a", "u", 5, "gold"))
		r.remove(pv("a", "u", 6, "gold"))
		r.want()
		r.put(pv("a", "u", 7, "gold"))
		r.want(pv("a", "u", 7, "gold"))
	}
}
