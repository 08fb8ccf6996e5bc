package assumecache_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tandem/tandem/assumecache"
)

// changes collects the calls of OnChange inside a synctest bubble.
type changes struct {
	mu    sync.Mutex
	names []string
}

func (c *changes) add(key cache.ObjectName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names = append(c.names, key.Name)
}

func (c *changes) want(t *testing.T, names ...string) {
	t.Helper()
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Sort(c.names); !slices.Equal(c.names, names) {
		t.Fatalf("OnChange was told of %v, want %v", c.names, names)
	}
	c.names = nil
}

func TestTimeLimitEndsEntriesWithoutARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told changes
		a, b := pv("a", "u", 5, "gold"), pv("b", "v", 6, "gold")
		r := newRig(t, assumecache.Options{TTL: time.Minute, OnChange: told.add}, a, b)
		time.Sleep(time.Hour) // The worker of an idle cache has to start again.
		r.assume(withClass(a, "silver"))
		check(t, r.RecordDelete(b))
		check(t, r.RecordCreate(pv("c", "w", 9, "gold")))
		time.Sleep(time.Minute - time.Millisecond)
		told.want(t)
		time.Sleep(time.Millisecond)
		told.want(t, "a", "b", "c")
		r.want(a, b)
		if stats := r.Stats(); stats != (assumecache.Stats{Expired: 3}) {
			t.Fatalf("got %+v", stats)
		}
	})
}

func TestTimeLimitFollowsTheInjectedClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told changes
		clock := clocktesting.NewFakeClock(time.Now())
		r := newRig(t, assumecache.Options{Clock: clock, OnChange: told.add})
		check(t, r.RecordCreate(pv("a", "u", 9, "gold")))
		time.Sleep(time.Hour)
		told.want(t)
		clock.Step(5 * time.Minute)
		told.want(t, "a")
	})
}

func TestWriteThatTheInformerNeverSeesEndsWhenItsVersionIsPassed(t *testing.T) {
	for name, pass := range map[string]func(*rig){
		"bookmark":      func(r *rig) { r.store.Bookmark("9") },
		"relist":        func(r *rig) { r.relist(12) },
		"another event": func(r *rig) { r.remove(pv("b", "v", 10, "gold")); r.deliver() },
		"restore":       func(r *rig) { r.relist(2) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var told changes
				r := newRig(t, assumecache.Options{OnChange: told.add})
				r.relist(5)
				check(t, r.RecordCreate(pv("a", "u", 9, "gold")))
				pass(r)
				time.Sleep(time.Second)
				told.want(t, "a")
				r.want()
			})
		})
	}
}

func TestOnChangeIsSilentWhereAnEventFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told changes
		r := newRig(t, assumecache.Options{OnChange: told.add}, pv("a", "u", 5, "gold"), pv("b", "v", 6, "gold"))
		check(t, r.assume(pv("a", "u", 5, "silver")).Commit(pv("a", "u", 7, "silver")))
		check(t, r.RecordDelete(pv("b", "v", 6, "gold")))
		r.put(pv("a", "u", 7, "silver"))
		r.remove(pv("b", "v", 8, "gold"))
		r.assume(pv("a", "u", 7, "gold"))
		r.put(pv("a", "u", 9, "bronze"))
		r.deliver()
		time.Sleep(time.Hour)
		told.want(t)

		// A write that changes nothing has no event.
		check(t, r.assume(pv("a", "u", 9, "gold")).Commit(pv("a", "u", 9, "bronze")))
		told.want(t, "a")
	})
}

func TestOnChangeMayCallTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		r = newRig(t, assumecache.Options{OnChange: func(key cache.ObjectName) {
			v, err := r.Get(key)
			if err == nil {
				_, err = r.Assume(withClass(v, "bronze"))
			}
			if err != nil {
				t.Error(err)
			}
		}}, pv("a", "u", 5, "gold"))
		r.assume(pv("a", "u", 5, "silver")).Restore()
		synctest.Wait()
		r.want(pv("a", "u", 5, "bronze"))
	})
}

func TestCloseWaitsForOnChangeAndLeavesTheInformersView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, closed := make(chan struct{}), make(chan struct{})
		a := pv("a", "u", 5, "gold")
		r := newRig(t, assumecache.Options{OnChange: func(cache.ObjectName) { <-release }}, a)
		r.assume(withClass(a, "silver")).Restore()
		open := r.assume(withClass(a, "silver"))
		synctest.Wait()
		go func() { r.Close(); close(closed) }()
		synctest.Wait()
		select {
		case <-closed:
			t.Error("Close returned while OnChange ran")
		default:
		}
		close(release)
		<-closed
		r.want(a)
		_, err := r.Assume(a.DeepCopy())
		wantError(t, err, "closed")
		wantError(t, r.RecordDelete(a), "closed")
		wantError(t, open.Commit(pv("a", "u", 6, "silver")), "closed")
		open.Restore()
	})
}
