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

// lockMap is the baseline: a sync.Map with a lock and the last written version for every key ever asked about.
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

// contest holds both contenders, each with 50 writes whose events are still to come.
type contest struct {
	tb       testing.TB
	versions *versioncache.Cache[object]
	baseline lockMap
	steps    []step
}

func newContest(tb testing.TB) *contest {
	c := &contest{tb: tb, versions: newCache(tb, versioncache.Options{}), steps: steps("application-", 10_000)}
	for _, s := range steps("outstanding-", 50) {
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
	return c.inBursts(size, func(s step) {
		_, err := c.versions.Update(ctx, s.from, versioncache.Skip, func(context.Context) (object, error) { return s.to, nil })
		must(c.tb, err)
	}, func(s step) bool { return c.versions.AllowUpdate(s.from, s.to) })
}

func (c *contest) burstsBaseline(size int) func(int) {
	ctx := c.tb.Context()
	return c.inBursts(size, func(s step) {
		c.baseline.write(ctx, s.from, func(context.Context) (object, error) { return s.to, nil })
	}, func(s step) bool { return c.baseline.allow(s.to) })
}

func (c *contest) inBursts(size int, write func(step), allow func(step) bool) func(int) {
	return func(n int) {
		for from := 0; from < n; from += size {
			to := min(from+size, n)
			for i := from; i < to; i++ {
				write(c.steps[i%len(c.steps)])
			}
			for i := from; i < to; i++ {
				if allow(c.steps[i%len(c.steps)]) {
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
	ns := benchreport.Compare(3*time.Second, c.check, c.checkBaseline, c.handle())
	benchreport.AtLeast(pkg, "check for an unknown key, against a sync.Map of locks", ns[1]/ns[0], 5, "x")
	benchreport.AtMost(pkg, "check for an unknown key", allocations(c.check), 0, " allocations")
	benchreport.Note(pkg, "unknown key through the handler, against a sync.Map of locks", ns[1]/ns[2], "x")

	ns = benchreport.Compare(3*time.Second, c.write, c.writeBaseline)
	benchreport.AtLeast(pkg, "a write and its event, against a sync.Map of locks", ns[1]/ns[0], 1.5, "x")
	benchreport.AtMost(pkg, "a write and its event", allocations(c.write), 1, " allocations")

	for _, size := range []int{64, 1000} {
		what := "a write and its event, in bursts of " + strconv.Itoa(size)
		ns = benchreport.Compare(2*time.Second, c.bursts(size), c.burstsBaseline(size))
		benchreport.AtLeast(pkg, what+", against a sync.Map of locks", ns[1]/ns[0], 1.5, "x")
		benchreport.AtMost(pkg, what, allocations(c.bursts(size)), 1, " allocations")
	}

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
