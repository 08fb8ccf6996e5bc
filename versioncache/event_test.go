package versioncache_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/versioncache"
)

func TestEventBeforeTheAnswerIsSkipped(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		early := func(send func()) { go send(); synctest.Wait() }
		_, err := r.versions.Create(t.Context(), v(0), versioncache.Skip, func(context.Context) (object, error) {
			early(func() { r.events.OnAdd(v(5), false) })
			return v(5), nil
		})
		must(t, err)
		finish := slowUpdate(t, r.versions, v(5))
		early(func() { r.events.OnUpdate(v(5), v(6)) })
		finish(v(6), nil)
		must(t, r.versions.Delete(t.Context(), v(6), versioncache.Skip, func(context.Context) error {
			early(func() { r.events.OnDelete(v(7)) })
			return nil
		}))
		synctest.Wait()
		r.expect(t)
		if got := r.versions.Stats(); got != (versioncache.Stats{Skipped: 3}) {
			t.Errorf("stats are %+v, want 3 skipped", got)
		}
	})
}

func TestTwoOwnWritesInARowAreBothSkipped(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		update(t, r.versions, v(5), v(6))
		update(t, r.versions, v(6), v(7))
		r.events.OnUpdate(v(5), v(6))
		r.events.OnUpdate(v(6), v(7))
		r.events.OnUpdate(v(7), v(8))
		r.expect(t, "update a 7-8")
	})
}

func TestForeignCreateAndDeleteAfterOurDeleteAreDelivered(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		remove(t, r.versions, v(5))
		r.events.OnDelete(v(6))
		r.events.OnAdd(at("a", "second", 7), false)
		r.events.OnDelete(at("a", "second", 8))
		r.expect(t, "add a 7", "delete a 8")
	})
}

func TestRelistThatMergesAForeignChangeIsDelivered(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		update(t, r.versions, v(6), v(7))
		r.events.OnUpdate(v(5), v(7))
		r.expect(t, "update a 5-7")

		update(t, r.versions, v(7), v(8))
		r.events.OnUpdate(v(7), v(9))
		r.expect(t, "update a 7-9")

		create(t, r.versions, at("b", "b", 10))
		r.events.OnAdd(at("b", "b", 11), false)
		r.expect(t, "add b 11")

		remove(t, r.versions, v(9))
		r.events.OnUpdate(v(9), at("a", "second", 13))
		r.expect(t, "update a 9-13")
	})
}

func TestPatchThatChangesNothingHidesNoForeignWrite(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		_, err := r.versions.UpdateUnconditionally(t.Context(), v(5), answer(v(6)))
		must(t, err)
		r.events.OnUpdate(v(5), v(6))
		r.expect(t, "update a 5-6")

		unversioned := v(6)
		unversioned.ResourceVersion = ""
		update(t, r.versions, unversioned, v(7))
		r.events.OnUpdate(v(6), v(7))
		r.expect(t, "update a 6-7")
	})
}

func TestUpdateThatChangesNothingLeavesNoEntry(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) { update(t, r.versions, v(5), v(5)) })
}

func TestFailedWriteIsDelivered(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		// Typed clients return an object beside the error.
		lost := func(context.Context) (object, error) { return v(6), errLost }
		_, createErr := r.versions.Create(t.Context(), v(0), versioncache.Skip, lost)
		r.events.OnAdd(v(6), false)

		finish := slowUpdate(t, r.versions, v(6))
		go r.events.OnUpdate(v(6), v(7))
		synctest.Wait()
		finish(v(7), context.DeadlineExceeded)

		deleteErr := r.versions.Delete(t.Context(), v(7), versioncache.Skip, func(context.Context) error { return errLost })
		r.events.OnDelete(v(8))
		r.expect(t, "add a 6", "update a 6-7", "delete a 8")
		if !errors.Is(createErr, errLost) || !errors.Is(deleteErr, errLost) {
			t.Errorf("Create returned %v and Delete %v, want the write's error", createErr, deleteErr)
		}
	})
}

func TestDeliverModeWakesTheControllerAtOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		_, err := r.versions.Create(t.Context(), v(0), versioncache.Deliver, answer(v(5)))
		must(t, err)
		r.events.OnAdd(v(5), false)
		_, err = r.versions.Update(t.Context(), v(5), versioncache.Deliver, func(context.Context) (object, error) {
			r.events.OnUpdate(v(5), v(6))
			r.expect(t, "add a 5", "update a 5-6")
			return v(6), nil
		})
		must(t, err)
		r.expectEntries(t, 0)
		must(t, r.versions.Delete(t.Context(), v(6), versioncache.Deliver, func(context.Context) error { return nil }))
		r.events.OnDelete(v(7))
		r.expect(t, "delete a 7")
	})
}

func TestOurDeleteOfAnObjectWithFinalizersHidesNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		remove(t, r.versions, v(5))
		r.events.OnUpdate(v(5), terminating(v(6), "x/y"))
		r.expectEntries(t, 0)
		remove(t, r.versions, terminating(v(6), "x/y"))
		r.expectEntries(t, 0)
		remove(t, r.versions, v(5)) // From a stale copy.
		r.events.OnDelete(terminating(v(7), "x/y"))
		r.expect(t, "update a 5-6", "delete a 7")
	})
}

func TestOurRemovalOfTheLastFinalizerIsSkippedAndHidesNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		update(t, r.versions, terminating(v(6), "x/y"), terminating(v(6)))
		r.events.OnUpdate(v(5), terminating(v(6), "x/y"))
		r.events.OnDelete(terminating(v(7), "x/y"))
		r.expect(t, "update a 5-6")
	})
}

func TestIdleUpdateOfATerminatingObjectDoesNotHideItsRemoval(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		update(t, r.versions, terminating(v(6)), terminating(v(6)))
		r.events.OnDelete(terminating(v(7)))
		r.expect(t, "delete a 7")
	})
}

func TestResyncAndInitialListAfterOurWriteAreDelivered(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		create(t, r.versions, v(5))
		r.events.OnAdd(v(5), true)
		update(t, r.versions, v(5), v(6))
		r.events.OnUpdate(v(5), v(5))
		r.events.OnUpdate(v(5), v(6))
		r.events.OnUpdate(v(6), v(6))
		r.expect(t, "list a 5", "update a 5-5", "update a 6-6")
	})
}

func TestTombstoneIsDeliveredAndEndsTheEntry(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		update(t, r.versions, v(5), v(6))
		remove(t, r.versions, v(6))
		r.events.OnDelete(cache.DeletedFinalStateUnknown{Key: "default/a", Obj: v(5)})
		r.expect(t, "tombstone default/a")
	})
	withHandler(t, func(t *testing.T, r rig) {
		remove(t, r.versions, v(6))
		r.events.OnDelete(cache.DeletedFinalStateUnknown{Key: "default/a"})
		r.events.OnDelete(cache.DeletedFinalStateUnknown{Key: "not/a/key", Obj: object(nil)})
		r.expect(t, "tombstone default/a", "tombstone not/a/key")
	})
}

func TestObjectsWithoutVersionsAreDelivered(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		obj := at("a", "", 0)
		obj.ResourceVersion = ""
		create(t, r.versions, obj)
		update(t, r.versions, obj, obj)
		remove(t, r.versions, obj)
		r.expectEntries(t, 0)
		r.events.OnAdd(obj, false)
		r.events.OnUpdate(obj, obj)
		r.events.OnDelete(obj)
		r.expect(t, "add a ", "update a -", "delete a ")
	})
}

func TestVersionsThatAreNotNumbersStillMatch(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		x, y, z := v(0), v(0), v(0)
		x.ResourceVersion, y.ResourceVersion, z.ResourceVersion = "x", "y", "z"
		update(t, r.versions, y, z)
		r.events.OnUpdate(x, y)
		r.events.OnUpdate(y, z)
		r.expect(t, "update a x-y")
	})
}

func TestWriteMayChangeItsBaseInPlace(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		obj := v(5)
		_, err := r.versions.Update(t.Context(), obj, versioncache.Skip, func(context.Context) (object, error) {
			obj.ResourceVersion = "6"
			return obj, nil
		})
		must(t, err)
		r.events.OnUpdate(v(5), v(6))
		r.expect(t)
	})
}

func TestCreateWithAGeneratedNameIsSkippedAfterItsAnswer(t *testing.T) {
	bothWays(t, func(t *testing.T, r rig) {
		_, err := r.versions.Create(t.Context(), at("", "", 0), versioncache.Skip, answer(v(5)))
		must(t, err)
		r.events.OnAdd(v(5), false)
		r.expect(t)
	})
}

func TestPredicateWaitsNoLongerThanMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, versioncache.Options{MaxWait: time.Second})
		finish := slowUpdate(t, r.versions, v(5))
		start := time.Now()
		if !r.versions.AllowUpdate(v(4), v(5)) || time.Since(start) != 0 {
			t.Error("an event that the write cannot have caused was not allowed at once")
		}
		if !r.versions.AllowUpdate(v(5), v(6)) || time.Since(start) != time.Second {
			t.Errorf("not allowed after exactly a second; waited %v", time.Since(start))
		}
		finish(v(6), nil)
		r.expectEntries(t, 0)
	})
}
