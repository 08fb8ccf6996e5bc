package versioncache_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/versioncache"
)

func TestSlowWriteHoldsBackOnlyItsOwnObjectInOrder(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		finish := slowUpdate(t, r.versions, v(5))
		r.events.OnUpdate(v(4), v(5))
		r.events.OnUpdate(v(5), v(6))
		r.events.OnUpdate(v(6), v(7))
		r.events.OnAdd(at("b", "b", 8), false)
		r.events.OnUpdate(v(7), v(7))
		r.events.OnDelete(v(9))
		r.expect(t, "update a 4-5", "add b 8")
		finish(v(6), nil)
		r.expect(t, "update a 6-7", "update a 7-7", "delete a 9")
	})
}

func TestInitialListIsNeverHeldBack(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		lock, err := r.versions.Lock(t.Context(), keyA)
		must(t, err)
		defer lock.Unlock()
		r.events.OnAdd(v(5), true)
		r.expect(t, "list a 5")
	})
}

func expectPanic(t *testing.T, want any, run func()) {
	t.Helper()
	defer func() {
		if got := recover(); got != want {
			t.Errorf("panic with %v, want %v", got, want)
		}
	}()
	run()
}

func TestWriteThatPanicsReleasesItsLockAndEvents(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		expectPanic(t, "create", func() {
			_, _ = r.versions.Create(t.Context(), v(0), versioncache.Skip, func(context.Context) (object, error) {
				r.events.OnAdd(v(5), false)
				panic("create")
			})
		})
		expectPanic(t, "update", func() {
			_, _ = r.versions.Update(t.Context(), v(5), versioncache.Skip, func(context.Context) (object, error) {
				r.events.OnUpdate(v(5), v(6))
				panic("update")
			})
		})
		expectPanic(t, "delete", func() {
			_ = r.versions.Delete(t.Context(), v(6), versioncache.Skip, func(context.Context) error {
				r.events.OnDelete(v(7))
				panic("delete")
			})
		})
		r.expect(t, "add a 5", "update a 5-6", "delete a 7")
	})
}

func TestWriteWhoseContextEndsReleasesItsEvents(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := r.versions.Update(ctx, v(5), versioncache.Skip, func(ctx context.Context) (object, error) {
			r.events.OnUpdate(v(5), v(6))
			<-ctx.Done()
			r.expect(t)
			return nil, ctx.Err()
		})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Update returned %v, want the context's error", err)
		}
		r.expect(t, "update a 5-6")
	})
}

func TestHandlerThatPanicsLosesNoOtherEvent(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		r.hook = func(call string) {
			if call == "update a 5-6" {
				panic("handler")
			}
		}
		lock, err := r.versions.Lock(t.Context(), keyA)
		must(t, err)
		r.events.OnUpdate(v(5), v(6))
		r.events.OnUpdate(v(6), v(7))
		expectPanic(t, "handler", lock.Unlock)
		r.events.OnUpdate(v(7), v(8))
		r.expect(t, "update a 5-6", "update a 6-7", "update a 7-8")
	})
}

func TestHandlerIsNeverCalledConcurrently(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		proceed := make(chan struct{})
		r.hook = func(string) { <-proceed }
		step := func() { proceed <- struct{}{}; synctest.Wait() }

		// A write that ends during the informer's call leaves its events to the informer.
		finish := slowUpdate(t, r.versions, v(5))
		r.events.OnUpdate(v(5), v(6))
		go r.events.OnAdd(at("b", "b", 7), false)
		synctest.Wait()
		finish(nil, errLost)
		r.expect(t, "add b 7")
		step()
		r.expect(t, "update a 5-6")
		step()

		// The informer waits for a writer's call.
		finish = slowUpdate(t, r.versions, v(6))
		r.events.OnUpdate(v(6), v(8))
		finish(nil, errLost)
		go r.events.OnUpdate(v(8), v(9))
		synctest.Wait()
		r.expect(t, "update a 6-8")
		step()
		r.expect(t, "update a 8-9")
		step()
	})
}

func TestHandlerMayWriteTheObjectItIsToldOf(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		r.hook = func(string) { update(t, r.versions, v(6), v(7)) }
		finish := slowUpdate(t, r.versions, v(5))
		r.events.OnUpdate(v(5), v(6))
		finish(nil, errLost)
		r.events.OnUpdate(v(6), v(7))
		r.expect(t, "update a 5-6")
	})
}

func TestOfHandlersThatShareACacheOnlyTheFirstSkips(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		second := &recorder{}
		both := []cache.ResourceEventHandler{r.events, r.versions.Handler(second)}
		finish := slowUpdate(t, r.versions, v(5))
		for _, h := range both {
			h.OnUpdate(v(5), v(6))
			h.OnUpdate(v(6), v(7))
		}
		finish(v(6), nil)
		r.expect(t, "update a 6-7")
		second.expect(t, "update a 5-6", "update a 6-7")
	})
}

func TestLaterEventDoesNotOvertakeOneThatIsReleasedButNotYetDelivered(t *testing.T) {
	withHandler(t, func(t *testing.T, r rig) {
		proceed := make(chan struct{})
		slow := r.versions.Handler(&recorder{hook: func(string) { <-proceed }})
		finish := slowUpdate(t, r.versions, v(5))
		r.events.OnUpdate(v(5), v(6))
		slow.OnUpdate(v(5), v(6))
		finish(nil, errLost)
		r.expect(t) // The writer is still in the slow handler.
		r.events.OnUpdate(v(6), v(7))
		r.expect(t, "update a 5-6", "update a 6-7")
		close(proceed)
	})
}

func TestHandlerPassesOnWhatIsNotAnObject(t *testing.T) {
	var got []any
	h := newCache(t, versioncache.Options{Filters: []versioncache.Filter{versioncache.HasLabel("x")}}).Handler(
		cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { got = append(got, obj) },
			UpdateFunc: func(_, obj any) { got = append(got, obj) },
			DeleteFunc: func(obj any) { got = append(got, obj) },
		})
	h.OnAdd("text", false)
	h.OnUpdate(v(1), object(nil))
	h.OnDelete(nil)
	if diff := cmp.Diff([]any{"text", object(nil), nil}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTypedHandlerReceivesItsArgumentsUnchanged(t *testing.T) {
	var got []any
	versions := newCache(t, versioncache.Options{})
	h := versions.TypedHandler(cache.TypedResourceEventHandlerDetailedFuncs[object]{
		AddFunc:    func(obj object, initial bool) { got = append(got, obj, initial) },
		UpdateFunc: func(oldObj, newObj object) { got = append(got, oldObj, newObj) },
		DeleteFunc: func(obj cache.DeletedObject[object]) { got = append(got, obj) },
	})
	h.OnAdd(v(4), true)
	update(t, versions, v(5), v(6))
	h.OnUpdate(v(4), v(5))
	h.OnUpdate(v(5), v(6))
	remove(t, versions, v(6))
	h.OnDelete(cache.DeletedObject[object]{OptionalObj: v(7)})
	want := []any{v(4), true, v(4), v(5)}
	for _, deleted := range []cache.DeletedObject[object]{
		{OptionalObj: v(8)},
		{OptionalObj: v(9), FinalStateUnknown: &cache.DeletedFinalStateUnknown{Key: "default/a", Obj: v(9)}},
		{FinalStateUnknown: &cache.DeletedFinalStateUnknown{Key: "default/a"}},
	} {
		h.OnDelete(deleted)
		want = append(want, deleted)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
