// make test-next copies this file into the package. It cannot stand there, because the module's own component-helpers
// does not have the scheduler's cache.

package assumecache_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	scheduler "k8s.io/component-helpers/storage/volume/assumecache"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/internal/benchreport"
)

// A stage is a running shared informer with one cache on it, and the server that feeds it.
type stage struct {
	cache.SharedIndexInformer
	volumes []*volume
	events  chan watch.Event
	version int
	// unhandled counts the events that the cache's handler has yet to finish.
	unhandled sync.WaitGroup
}

func newStage(b *testing.B, volumes []*volume) *stage {
	s := &stage{volumes: volumes, events: make(chan watch.Event, 100), version: len(volumes)}
	s.SharedIndexInformer = cache.NewSharedIndexInformer(s, &volume{}, 0, cache.Indexers{})
	var running sync.WaitGroup
	running.Go(func() { s.RunWithContext(b.Context()) })
	b.Cleanup(running.Wait)
	<-s.HasSyncedChecker().Done()
	return s
}

func (s *stage) IsWatchListSemanticsUnSupported() bool { return true }

func (s *stage) List(metav1.ListOptions) (runtime.Object, error) {
	list := &corev1.PersistentVolumeList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.volumes))}}
	for _, v := range s.volumes {
		list.Items = append(list.Items, *v)
	}
	return list, nil
}

func (s *stage) Watch(metav1.ListOptions) (watch.Interface, error) {
	return watch.NewProxyWatcher(s.events), nil
}

func (s *stage) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return s.AddEventHandlerWithOptions(h, cache.HandlerOptions{})
}

func (s *stage) AddEventHandlerWithOptions(h cache.ResourceEventHandler, o cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	s.unhandled.Add(len(s.volumes))
	defer s.unhandled.Wait()
	return s.SharedIndexInformer.AddEventHandlerWithOptions(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { h.OnAdd(obj, true); s.unhandled.Done() },
		UpdateFunc: func(old, obj any) { h.OnUpdate(old, obj); s.unhandled.Done() },
	}, o)
}

// send changes n volumes of benchClass that are not assumed, each in turn, and waits until the handler has seen them.
func (s *stage) send(n int) {
	s.unhandled.Add(n)
	for range n {
		s.version++
		next := openAssumptions + 3 + 10*(s.version%((len(s.volumes)-openAssumptions)/10))
		s.events <- watch.Event{Type: watch.Modified, Object: atVersion(s.volumes[next], s.version)}
	}
	s.unhandled.Wait()
}

func BenchmarkAgainstScheduler(b *testing.B) {
	volumes := manyVolumes(10_000, "")
	ourStage, theirStage := newStage(b, volumes), newStage(b, volumes)
	ours, err := assumecache.NewVolumes(ourStage, assumecache.Options{})
	check(b, err)
	defer ours.Close()
	check(b, theirStage.AddIndexers(cache.Indexers{plainIndex: func(item any) ([]string, error) {
		return []string{storagehelpers.GetPersistentVolumeClass(item.(*volume))}, nil
	}}))
	theirs, err := scheduler.NewAssumeCache[*volume](klog.Background(), theirStage, corev1.Resource("persistentvolumes"))
	check(b, err)
	var spare []*volume // Copies of volumes that get no event.
	for i, v := range volumes {
		if i < openAssumptions {
			_, err := ours.Assume(v.DeepCopy())
			check(b, err)
			check(b, theirs.Assume(v.DeepCopy()))
		} else if v.Spec.StorageClassName != benchClass {
			spare = append(spare, v.DeepCopy())
		}
	}
	// check would call b.Helper, which takes longer than what is measured.
	ok := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	report := func(what string, target float64, ours, theirs func(n int)) {
		ns := benchreport.Measure(6*time.Second, ours, theirs)
		ns[1].Over(ns[0]).AtLeast(pkg, what+", against the scheduler's cache", target, "x")
		ns[0].Note(pkg, what, " ns")
	}
	each := func(do func(i int)) func(int) {
		return func(n int) {
			for i := range n {
				do(i)
			}
		}
	}
	scan := func(list []*volume, err error) {
		free := 0
		for _, v := range list {
			if v.Spec.ClaimRef == nil {
				free++
			}
		}
		if ok(err); free != len(volumes)/10 {
			b.Fatalf("found %d free volumes", free)
		}
	}

	report("an event, then list and scan a class", 8,
		each(func(int) { ourStage.send(1); scan(ours.ByClass(benchClass)) }),
		each(func(int) { theirStage.send(1); scan(theirs.ByIndex(plainIndex, benchClass)) }))
	report("an event alone", 0.8, ourStage.send, theirStage.send)
	report("Get", 0.8,
		each(func(i int) { _, err := ours.Get(key(volumes[i%len(volumes)].Name)); ok(err) }),
		each(func(i int) { _, err := theirs.Get(volumes[i%len(volumes)].Name); ok(err) }))
	report("assume and restore", 0.8,
		each(func(i int) { a, err := ours.Assume(spare[i%len(spare)]); ok(err); a.Restore() }),
		each(func(i int) { ok(theirs.Assume(spare[i%len(spare)])); theirs.Restore(spare[i%len(spare)]) }))
}
