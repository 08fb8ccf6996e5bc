package versioncache_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/versioncache"
)

// plainMap is the least that a controller could write by hand: the version last written, until its event comes. It
// has no lock for an object, and no answer to an event that comes before its write returns.
type plainMap struct {
	mu       sync.Mutex
	versions map[cache.ObjectName]string
}

func (m *plainMap) write(ctx context.Context, write func(context.Context) (object, error)) {
	if answer, err := write(ctx); err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.versions[cache.ObjectName{Namespace: answer.Namespace, Name: answer.Name}] = answer.ResourceVersion
	}
}

func (m *plainMap) allow(obj object) bool {
	key := cache.ObjectName{Namespace: obj.Namespace, Name: obj.Name}
	m.mu.Lock()
	defer m.mu.Unlock()
	if version, ok := m.versions[key]; !ok || version != obj.ResourceVersion {
		return true
	}
	delete(m.versions, key)
	return false
}

// lockMap is the other baseline: a sync.Map with a lock and the last written version for every key ever asked about.
type lockMap struct{ locks sync.Map }

type lockedVersion struct {
	sync.RWMutex
	version string
}

func (m *lockMap) entry(obj object) *lockedVersion {
	entry, _ := m.locks.LoadOrStore(obj.Namespace+"/"+obj.Name, &lockedVersion{})
	return entry.(*lockedVersion)
}

func (m *lockMap) write(ctx context.Context, obj object, write func(context.Context) (object, error)) {
	entry := m.entry(obj)
	entry.Lock()
	defer entry.Unlock()
	if answer, err := write(ctx); err == nil {
		entry.version = answer.ResourceVersion
	}
}

func (m *lockMap) allow(obj object) bool {
	entry := m.entry(obj)
	entry.RLock()
	defer entry.RUnlock()
	return entry.version != obj.ResourceVersion
}

// step is one object before and after an update.
type step struct{ from, to object }

func steps(prefix string, n int) []step {
	all := make([]step, n)
	for i := range all {
		name := prefix + strconv.Itoa(i)
		all[i] = step{at(name, "uid", 1_000_000+i), at(name, "uid", 2_000_000+i)}
	}
	return all
}

// contest holds the contenders, each with 50 writes whose events are still to come.
type contest struct {
	tb       testing.TB
	versions *versioncache.Cache[object]
	baseline lockMap
	plain    plainMap
	steps    []step
}

func newContest(tb testing.TB) *contest {
	c := &contest{tb: tb, versions: newCache(tb, versioncache.Options{}), steps: steps("application-", 10_000)}
	c.plain.versions = map[cache.ObjectName]string{}
	for _, s := range steps("outstanding-", 50) {
		c.plain.write(tb.Context(), answer(s.to))
		update(tb, c.versions, s.from, s.to)
		c.baseline.write(tb.Context(), s.from, answer(s.to))
	}
	return c
}

func (c *contest) check(n int) {
	for i := range n {
		if s := c.steps[i%len(c.steps)]; !c.versions.AllowUpdate(s.from, s.to) {
			c.tb.Fatal("skipped a foreign event")
		}
	}
}

func (c *contest) checkPlain(n int) {
	for i := range n {
		if !c.plain.allow(c.steps[i%len(c.steps)].to) {
			c.tb.Fatal("skipped a foreign event")
		}
	}
}

// After its first pass the baseline has an entry for every key, which is its cheaper case.
func (c *contest) checkBaseline(n int) {
	for i := range n {
		if !c.baseline.allow(c.steps[i%len(c.steps)].from) {
			c.tb.Fatal("skipped a foreign event")
		}
	}
}

func (c *contest) write(n int) {
	ctx := c.tb.Context()
	for i := range n {
		s := c.steps[i%len(c.steps)]
		_, err := c.versions.Update(ctx, s.from, versioncache.Skip, func(context.Context) (object, error) { return s.to, nil })
		if err != nil || c.versions.AllowUpdate(s.from, s.to) {
			c.tb.Fatal("own event not skipped, error:", err)
		}
	}
}

func (c *contest) writePlain(n int) {
	ctx := c.tb.Context()
	for i := range n {
		s := c.steps[i%len(c.steps)]
		c.plain.write(ctx, func(context.Context) (object, error) { return s.to, nil })
		if c.plain.allow(s.to) {
			c.tb.Fatal("own event not skipped")
		}
	}
}

func (c *contest) writeBaseline(n int) {
	ctx := c.tb.Context()
	for i := range n {
		s := c.steps[i%len(c.steps)]
		c.baseline.write(ctx, s.from, func(context.Context) (object, error) { return s.to, nil })
		if c.baseline.allow(s.to) {
			c.tb.Fatal("own event not skipped")
		}
	}
}

// bursts makes size writes before the first of their events comes.
func (c *contest) bursts(size int) func(int) {
	ctx := c.tb.Context()
	return func(n int) {
		for from := 0; from < n; from += size {
			to := min(from+size, n)
			for i := from; i < to; i++ {
				s := c.steps[i%len(c.steps)]
				_, err := c.versions.Update(ctx, s.from, versioncache.Skip, func(context.Context) (object, error) { return s.to, nil })
				must(c.tb, err)
			}
			for i := from; i < to; i++ {
				if s := c.steps[i%len(c.steps)]; c.versions.AllowUpdate(s.from, s.to) {
					c.tb.Fatal("own event not skipped")
				}
			}
		}
	}
}

func (c *contest) handle() func(int) {
	handler := c.versions.Handler(cache.ResourceEventHandlerFuncs{})
	return func(n int) {
		for i := range n {
			s := c.steps[i%len(c.steps)]
			handler.OnUpdate(s.from, s.to)
		}
	}
}

func allocations(run func(int)) float64 {
	const n = 10_000
	return testing.AllocsPerRun(1, func() { run(n) }) / n
}

// kept returns the megabytes that stay in use after churn has been given n different objects.
func kept(n int, churn func(object)) float64 {
	before := benchreport.Heap()
	for i := range n {
		name := "application-" + strconv.Itoa(i)
		churn(at(name, types.UID(name), i+1))
	}
	after := benchreport.Heap()
	churn(at("last", "last", n+1)) // Keeps the contender alive through the measurement.
	return max(0, after-before) / 1e6
}

func BenchmarkTargets(b *testing.B) {
	const pkg = "versioncache"
	c := newContest(b)
	ns := benchreport.Measure(3*time.Second, c.check, c.checkPlain, c.checkBaseline)
	ns[0].Over(ns[1]).AtMost(pkg, "time to check an unknown key, over a mutex and a map", 1.5, "x")
	ns[0].Over(ns[2]).Note(pkg, "time to check an unknown key, over a sync.Map of locks", "x")
	ns[0].Note(pkg, "time to check an unknown key", " ns")
	benchreport.AtMost(pkg, "check for an unknown key", allocations(c.check), 0, " allocations")

	ns = benchreport.Measure(3*time.Second, c.write, c.writePlain, c.writeBaseline)
	ns[0].Over(ns[1]).Note(pkg, "time for a write and its event, over a mutex and a map", "x")
	ns[0].Over(ns[2]).Note(pkg, "time for a write and its event, over a sync.Map of locks", "x")
	ns[0].Note(pkg, "time for a write and its event", " ns")
	benchreport.AtMost(pkg, "a write and its event", allocations(c.write), 1, " allocations")
	benchreport.AtMost(pkg, "a write and its event, in bursts of 64", allocations(c.bursts(64)), 1, " allocations")
	benchreport.Note(pkg, "a write and its event, in bursts of 1000", allocations(c.bursts(1000)), " allocations")

	benchreport.Under(pkg, "kept after a million keys were created and deleted", kept(1_000_000, func(obj object) {
		create(b, c.versions, obj)
		remove(b, c.versions, obj)
		if c.versions.AllowCreate(obj, false) || c.versions.AllowDelete(obj, false) {
			b.Fatal("own event not skipped")
		}
	}), 1, " MB")
	benchreport.Note(pkg, "kept by the sync.Map of locks", kept(1_000_000, func(obj object) {
		c.baseline.write(b.Context(), obj, answer(obj))
	}), " MB")
}

func BenchmarkCheck(b *testing.B) { benchmark(b, (*contest).check, (*contest).checkBaseline) }
func BenchmarkWrite(b *testing.B) { benchmark(b, (*contest).write, (*contest).writeBaseline) }

func benchmark(b *testing.B, ours, baseline func(*contest, int)) {
	c := newContest(b)
	b.Run("versioncache", func(b *testing.B) { ours(c, b.N) })
	b.Run("baseline", func(b *testing.B) { baseline(c, b.N) })
}
