package assumecache_test

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/internal/benchreport"
)

const (
	pkg             = "assumecache"
	openAssumptions = 50
	benchClass      = "class-3"
)

func BenchmarkTargets(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		listTargets(b, count)
	}
	getTargets(b, "")
	getTargets(b, "default")
	memoryTargets(b)
}

func manyVolumes(count int, namespace string) []*volume {
	volumes := make([]*volume, count)
	for i := range volumes {
		volumes[i] = pv(fmt.Sprintf("pvc-%036d", i), fmt.Sprint("uid-", i), i+1, fmt.Sprint("class-", i%10))
		volumes[i].Namespace = namespace
	}
	return volumes
}

// contenders gives each contender a store of its own, with one index and the same objects, so that none pays for
// what another adds to its store.
type contenders struct {
	ours      *rig
	raw       cache.Indexer
	mutations cache.MutationCache
	mutated   cache.Indexer // under mutations
}

func newContenders(b *testing.B, volumes []*volume) *contenders {
	newStore := func(indexers cache.Indexers) cache.Indexer {
		store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers)
		for _, v := range volumes {
			check(b, store.Add(v))
		}
		return store
	}
	c := &contenders{
		ours:    openRig(b, &manualInformer{store: newStore(cache.Indexers{})}, assumecache.Options{}),
		raw:     newStore(cache.Indexers{plainIndex: byClass}),
		mutated: newStore(cache.Indexers{plainIndex: byClass}),
	}
	c.mutations = cache.NewIntegerResourceVersionMutationCache(klog.Background(), c.mutated, c.mutated, time.Hour, true)
	for _, v := range volumes[:openAssumptions] {
		c.ours.assume(v.DeepCopy())
		c.mutations.Mutation(atVersion(v, 1<<40))
	}
	// The first query fills the fast index. Otherwise the cache's goroutine would, under its lock, during a measurement.
	_, err := c.ours.ByClass(benchClass)
	check(b, err)
	return c
}

func atVersion(v *volume, version int) *volume {
	changed := *v
	changed.ResourceVersion = strconv.Itoa(version)
	return &changed
}

func listTargets(b *testing.B, count int) {
	volumes := manyVolumes(count, "")
	c := newContenders(b, volumes)
	defer c.ours.Close()
	version := count
	event := func() *volume {
		version++
		return atVersion(volumes[openAssumptions+3+10*(version%100)], version) // Always in the class that is listed.
	}
	wantFree := func(free int, err error) {
		if err != nil || free != count/10 {
			b.Fatalf("found %d free volumes, with error %v", free, err)
		}
	}
	ours := func(handled bool) func(int) {
		return func(n int) {
			for range n {
				if c.ours.put(event()); handled {
					c.ours.deliver()
				}
				list, err := c.ours.ByClass(benchClass)
				free := 0
				for _, v := range list {
					if v.Spec.ClaimRef == nil {
						free++
					}
				}
				wantFree(free, err)
				c.ours.deliver()
			}
		}
	}
	theirs := func(store cache.Indexer, byIndex func(string, string) ([]any, error)) func(int) {
		return func(n int) {
			for range n {
				check(b, store.Update(event()))
				list, err := byIndex(plainIndex, benchClass)
				free := 0
				for _, item := range list {
					if item.(*volume).Spec.ClaimRef == nil {
						free++
					}
				}
				wantFree(free, err)
			}
		}
	}
	ns := benchreport.Measure(3*time.Second, ours(true), ours(false), theirs(c.raw, c.raw.ByIndex), theirs(c.mutated, c.mutations.ByIndex))
	what := fmt.Sprintf("event, list and scan at %d volumes", count)
	ns[2].Over(ns[0]).AtLeast(pkg, what+", against Indexer.ByIndex", 3, "x")
	ns[3].Over(ns[0]).AtLeast(pkg, what+", against MutationCache", 20, "x")
	ns[2].Over(ns[1]).Note(pkg, what+" before handlers have run, against Indexer.ByIndex", "x")
}

func getTargets(b *testing.B, namespace string) {
	volumes := manyVolumes(10_000, namespace)
	c := newContenders(b, volumes)
	defer c.ours.Close()
	keys := make([]cache.ObjectName, len(volumes))
	for i, v := range volumes {
		keys[i] = cache.MetaObjectToName(v)
	}
	ours := func(n int) {
		for i := range n {
			if _, err := c.ours.Get(keys[i%len(keys)]); err != nil {
				b.Error(err)
			}
		}
	}
	// Both join the namespace and the name, as a lister does.
	theirs := func(n int) {
		for i := range n {
			if _, found, err := c.mutations.GetByKey(keys[i%len(keys)].String()); !found {
				b.Error("not found: ", err)
			}
		}
	}
	changed := volumes[openAssumptions].DeepCopy()
	oursWrite := func() {
		a, err := c.ours.Assume(changed)
		if err != nil {
			b.Error(err)
		}
		a.Restore()
	}

	what := "Get"
	if namespace != "" {
		what = "Get in a namespace"
	}
	ns := benchreport.Measure(time.Second, ours, theirs)
	ns[1].Over(ns[0]).AtLeast(pkg, what+", against MutationCache", 1, "x")
	if namespace == "" {
		benchreport.AtMost(pkg, "Get, allocations", testing.AllocsPerRun(10, func() { ours(len(keys)) })/float64(len(keys)), 0, "")
		benchreport.AtMost(pkg, "Assume and Restore, allocations", testing.AllocsPerRun(1000, oursWrite), 2, "")
	}
}

func memoryTargets(b *testing.B) {
	volumes := manyVolumes(100_000, "")
	// perObject measures from the informer's own state, which includes its index by class, to a cache that has handled
	// an event for every object and answered a query.
	perObject := func(options assumecache.Options) float64 {
		informer := newManualInformer()
		for _, v := range volumes {
			check(b, informer.store.Add(v))
		}
		before := benchreport.Heap()
		c, err := assumecache.New[*volume](informer, options)
		check(b, err)
		defer c.Close()
		for _, v := range volumes {
			informer.handler.OnAdd(v, true)
		}
		_, err = c.ByIndex(plainIndex, benchClass)
		check(b, err)
		return (benchreport.Heap() - before) / float64(len(volumes))
	}
	benchreport.AtMost(pkg, "memory an object, with a fast index", perObject(assumecache.Options{FastIndexes: []string{plainIndex}}), 200, " B")
	benchreport.Under(pkg, "memory an object, without a fast index", perObject(assumecache.Options{}), 1, " B")
	runtime.KeepAlive(volumes)
}
