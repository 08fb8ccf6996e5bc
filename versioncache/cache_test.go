package versioncache_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/versioncache"
)

func TestBadInputIsRefusedByName(t *testing.T) {
	versions, ctx := newCache(t, versioncache.Options{}), t.Context()
	options := func(opts versioncache.Options) error { _, err := versioncache.New[object](opts); return err }
	second := func(_ any, err error) error { return err }
	anyKind, err := versioncache.New[metav1.Object](versioncache.Options{})
	must(t, err)
	for _, c := range []struct {
		want string
		err  error
	}{
		{"Options.TTL", options(versioncache.Options{TTL: -1})},
		{"Options.MaxWait", options(versioncache.Options{MaxWait: -1})},
		{"Options.Filters[1]", options(versioncache.Options{Filters: []versioncache.Filter{versioncache.NotStatusOnly, nil}})},
		{"object is nil", second(versions.Create(ctx, nil, versioncache.Skip, answer(v(1))))},
		{"object is nil", anyKind.Delete(ctx, object(nil), versioncache.Skip, func(context.Context) error { return nil })},
		{"mode 7", second(versions.Update(ctx, v(1), 7, answer(v(2))))},
		{"write function is nil", versions.Delete(ctx, v(1), versioncache.Skip, nil)},
		{"no name", second(versions.UpdateUnconditionally(ctx, at("", "", 1), answer(v(2))))},
		{"no name", second(versions.Lock(ctx, cache.ObjectName{}))},
		{"no name", second(versions.RLock(ctx, cache.ObjectName{}))},
	} {
		if c.err == nil || !strings.HasPrefix(c.err.Error(), "versioncache: ") || !strings.Contains(c.err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", c.err, c.want)
		}
	}
}

func TestNilIsDeliveredAndNeverRecorded(t *testing.T) {
	versions := newCache(t, versioncache.Options{})
	update(t, versions, v(5), nil)
	if !versions.AllowCreate(nil, false) || !versions.AllowUpdate(v(5), nil) || !versions.AllowDelete(nil, true) {
		t.Error("an event without its object was dropped")
	}
	versions.Handler(nil).OnAdd(v(5), false)
	versions.TypedHandler(nil).OnAdd(v(5), false)
	if got := versions.Stats(); got != (versioncache.Stats{Delivered: 5}) || versions.Stale(nil) {
		t.Errorf("stats are %+v, want only 5 delivered", got)
	}
}

func TestStaleMeansOlderThanOurLastWrite(t *testing.T) {
	versions := newCache(t, versioncache.Options{})
	expect := func(obj object, want bool) {
		t.Helper()
		if got := versions.Stale(obj); got != want {
			t.Errorf("Stale(%s at %s) = %t, want %t", obj.UID, obj.ResourceVersion, got, want)
		}
	}
	expect(v(9), false)
	_, err := versions.UpdateUnconditionally(t.Context(), v(9), answer(v(10)))
	must(t, err)
	expect(v(9), true)
	expect(v(10), false)
	expect(v(11), false)
	expect(at("b", "b", 1), false)

	remove(t, versions, v(10))
	expect(v(11), true)
	expect(terminating(v(12), "x/y"), false)
	expect(at("a", "earlier", 3), true)
	expect(at("a", "later", 14), false)

	update(t, versions, terminating(v(12), "x/y"), terminating(v(12)))
	expect(terminating(v(12), "x/y"), true)
	expect(at("a", "later", 14), false)
}

func TestWriteWhoseEventNeverComesExpires(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	r := newRig(t, versioncache.Options{TTL: time.Minute, Clock: clock})
	create(t, r.versions, at("b", "b", 1))
	update(t, r.versions, v(5), v(6))
	clock.Step(time.Minute - 1)
	update(t, r.versions, v(6), v(7))
	update(t, r.versions, v(7), v(8))
	r.expectEntries(t, 2)

	clock.Step(1)
	r.events.OnUpdate(v(5), v(6))
	r.events.OnUpdate(v(6), v(7))
	r.expect(t, "update a 5-6")

	clock.Step(time.Minute)
	if r.versions.Stale(v(7)) {
		t.Error("an expired write still makes objects stale")
	}
	if got, want := r.versions.Stats(), (versioncache.Stats{Skipped: 1, Delivered: 1, Expired: 3}); got != want {
		t.Errorf("stats are %+v, want %+v", got, want)
	}
	if clock.HasWaiters() {
		t.Error("a timer is left")
	}
}

func TestMemoryOfABurstOfWritesIsReturned(t *testing.T) {
	const n = 30_000
	clock := clocktesting.NewFakeClock(time.Now())
	r := newRig(t, versioncache.Options{Clock: clock})
	nth := func(i int) object { return at(strconv.Itoa(i), "uid", i+1) }
	before := benchreport.Heap()
	for i := range n {
		create(t, r.versions, nth(i))
	}
	r.expectEntries(t, n)
	for i := range n / 2 {
		r.events.OnAdd(nth(i), false)
	}
	r.expect(t)
	clock.Step(time.Hour)
	update(t, r.versions, v(1), v(2)) // Any write clears away what has expired.
	if kept := benchreport.Heap() - before; kept > 100_000 {
		t.Errorf("%.0f bytes are kept", kept)
	}
	r.expectEntries(t, 1)
}

func TestForeignEventsFreeExpiredWrites(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	versions := newCache(t, versioncache.Options{Clock: clock})
	before := benchreport.Heap()
	for i := range 5000 {
		create(t, versions, at(strconv.Itoa(i), "uid", i+1))
	}
	clock.Step(time.Hour)
	for i := range 100 {
		versions.AllowUpdate(v(i+1), v(i+2))
	}
	if kept := benchreport.Heap() - before; kept > 100_000 {
		t.Errorf("%.0f bytes are kept", kept)
	}
	if expired := versions.Stats().Expired; expired != 5000 {
		t.Errorf("%d writes expired, want all", expired)
	}
}

func TestObjectsOfOneNameInManyNamespacesAreKeptApart(t *testing.T) {
	r := newRig(t, versioncache.Options{})
	in := func(namespace, version int) object {
		obj := v(version)
		obj.Namespace = strconv.Itoa(namespace)
		return obj
	}
	for i := range 500 {
		update(t, r.versions, in(2*i, 5), in(2*i, 6))
	}
	for i := range 1000 {
		if foreign := i%2 == 1; r.versions.AllowUpdate(in(i, 5), in(i, 6)) != foreign {
			t.Fatalf("namespace %d: delivered is not %t", i, foreign)
		}
	}
	r.expectEntries(t, 0)
}

func TestForeignEventsDoNotAllocate(t *testing.T) {
	c := newContest(t)
	for name, run := range map[string]func(int){"predicate": c.check, "handler": c.handle()} {
		if got := allocations(run); got > 0.01 {
			t.Errorf("%s: %.2f allocations each", name, got)
		}
	}
}

func TestOutstandingWritesAllocateOnceAtMost(t *testing.T) {
	c := newContest(t)
	// Every write needs a new entry. The slack is for the growth of the map.
	fresh := testing.AllocsPerRun(1, func() { c.versions = newCache(t, versioncache.Options{}); c.bursts(1000)(1000) }) / 1000
	if steady := allocations(c.bursts(64)); fresh > 1.1 || steady > 1.1 {
		t.Errorf("%.2f allocations each in a first burst, %.2f in later ones", fresh, steady)
	}
}

func TestNilPointerAsClockMeansTheRealOne(t *testing.T) {
	versions := newCache(t, versioncache.Options{Clock: (*clocktesting.FakeClock)(nil)})
	update(t, versions, v(5), v(6))
	if versions.AllowUpdate(v(5), v(6)) {
		t.Error("own event not skipped")
	}
}
