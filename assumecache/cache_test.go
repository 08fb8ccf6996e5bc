package assumecache_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/assumecache"
)

// feed is the server of a real informer, inside a synctest bubble.
type feed struct {
	mu      sync.Mutex
	list    corev1.PersistentVolumeList
	watcher *watch.RaceFreeFakeWatcher
}

func (f *feed) IsWatchListSemanticsUnSupported() bool { return true }

func (f *feed) List(metav1.ListOptions) (runtime.Object, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.list.DeepCopy(), nil
}

func (f *feed) Watch(metav1.ListOptions) (watch.Interface, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watcher = watch.NewRaceFreeFake()
	return f.watcher, nil
}

func (f *feed) send(event watch.EventType, v *volume) {
	f.mu.Lock()
	f.watcher.Action(event, v)
	f.mu.Unlock()
	synctest.Wait()
}

func (f *feed) relist(version int, volumes ...*volume) {
	f.mu.Lock()
	f.list = corev1.PersistentVolumeList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}}
	for _, v := range volumes {
		f.list.Items = append(f.list.Items, *v)
	}
	f.watcher.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
	f.mu.Unlock()
	time.Sleep(time.Minute) // Longer than the reflector's backoff, on the bubble's clock.
}

func TestOtherHandlersNeverReadAnythingOlderThanTheirEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &feed{}
		informer := cache.NewSharedIndexInformer(server, &volume{}, time.Minute, cache.Indexers{plainIndex: byClass})
		open := func() *assumecache.Volumes {
			c, err := assumecache.NewVolumes(informer, assumecache.Options{TTL: time.Hour})
			check(t, err)
			t.Cleanup(c.Close)
			return c
		}
		early := open()
		go informer.RunWithContext(t.Context())
		synctest.Wait()
		server.send(watch.Added, pv("a", "u", 100, "gold"))
		late := open()

		var mu sync.Mutex
		var want []*volume
		calls := 0
		onEvent := func(any) {
			mu.Lock()
			defer mu.Unlock()
			calls++
			for _, read := range reads {
				read(inHandler{t}, early, want)
				read(inHandler{t}, late, want)
			}
		}
		expect := func(volumes ...*volume) {
			mu.Lock()
			defer mu.Unlock()
			if want != nil && calls == 0 {
				t.Fatalf("the handler was not called for %s", describeAll(want))
			}
			want, calls = volumes, 0
		}
		assume := func(v *volume) {
			for _, c := range []*assumecache.Volumes{early, late} {
				_, err := c.Assume(v)
				check(t, err)
			}
		}
		expect(pv("a", "u", 100, "gold"))
		_, err := informer.AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerFuncs{
			AddFunc: onEvent, DeleteFunc: onEvent, UpdateFunc: func(_, obj any) { onEvent(obj) },
		}, 0)
		check(t, err)
		synctest.Wait()

		assume(pv("a", "u", 100, "bronze"))
		time.Sleep(3 * time.Minute)
		if early.Stats().Assumed != 1 {
			t.Fatal("a resync ended the assumption")
		}
		expect(pv("a", "u", 101, "silver"))
		server.send(watch.Modified, pv("a", "u", 101, "silver"))

		assume(pv("a", "u", 101, "bronze"))
		expect(pv("a", "v", 110, "gold"), pv("b", "w", 105, "gold"))
		server.relist(110, want...)

		assume(pv("b", "w", 105, "bronze"))
		expect(pv("c", "x", 20, "gold"))
		server.relist(30, want...)

		assume(pv("c", "x", 20, "bronze"))
		expect([]*volume{}...)
		server.relist(40)
		expect()
	})
}

// inHandler reports failures from a goroutine other than the test's.
type inHandler struct{ *testing.T }

func (h inHandler) Fatalf(format string, args ...any) { h.Errorf(format, args...) }

func widget(name, version, tags string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetNamespace("shop")
	u.SetName(name)
	u.SetResourceVersion(version)
	u.SetAnnotations(map[string]string{"tags": tags})
	return u
}

func byTag(item any) ([]string, error) {
	tags := item.(metav1.Object).GetAnnotations()["tags"]
	if tags == "bad" {
		return nil, errors.New("bad tag")
	}
	return strings.Fields(tags), nil
}

func TestIndexWithSeveralValuesFollowsTheOverlay(t *testing.T) {
	informer := &manualInformer{store: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{"fast": byTag})}
	informer.put(widget("a", "1", "red round red"))
	c, err := assumecache.New[*unstructured.Unstructured](informer, assumecache.Options{FastIndexes: []string{"fast", "fast"}})
	check(t, err)
	defer c.Close()
	check(t, c.RecordCreate(widget("b", "2", "round flat flat")))
	_, err = c.Assume(widget("a", "1", "blue round"))
	check(t, err)
	check(t, informer.AddIndexers(cache.Indexers{"later": byTag}))
	for _, index := range []string{"fast", "later"} {
		for tag, want := range map[string]int{"red": 0, "round": 2, "blue": 1, "flat": 1} {
			if got, err := c.ByIndex(index, tag); err != nil || len(got) != want {
				t.Errorf("%s %s: got %d objects and error %v, want %d", index, tag, len(got), err, want)
			}
		}
		bad, err := c.Assume(widget("b", "2", "bad"))
		check(t, err)
		_, err = c.ByIndex(index, "round")
		wantError(t, err, "shop/b: bad tag")
		bad.Restore()
		_, err = c.ByIndex(index, "round")
		check(t, err)
	}
}

func TestIndexesCanBeAddedDuringQueries(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() {
			name := fmt.Sprint("index-", i)
			err := r.AddIndexers(cache.Indexers{name: byClass})
			if list, listErr := r.ByIndex(name, "gold"); err != nil || len(list) != 1 {
				t.Errorf("got %d volumes, and errors %v and %v", len(list), err, listErr)
			}
		})
	}
	group.Wait()
}

func TestBetaAnnotationOutranksTheClassField(t *testing.T) {
	v := pv("a", "u", 5, "gold")
	v.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: "silver"}
	r := newRig(t, assumecache.Options{}, v, pv("b", "v", 6, ""))
	for class, want := range map[string][]*volume{"gold": nil, "silver": {v}, "": {pv("b", "v", 6, "")}} {
		got, err := r.ByClass(class)
		check(t, err)
		wantList(t, class, got, want)
	}
}

func TestListedSliceIsTheCallers(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	list, err := r.ByClass("gold")
	check(t, err)
	list[0] = nil
	r.want(pv("a", "u", 5, "gold"))
}

func TestMissIsTheAPIsOwnNotFound(t *testing.T) {
	widgets := schema.GroupResource{Group: "example.com", Resource: "widgets"}
	for given, want := range map[schema.GroupResource]schema.GroupResource{widgets: widgets, {}: corev1.Resource("persistentvolumeclaims")} {
		c, err := assumecache.NewClaims(newManualInformer(), assumecache.Options{Resource: given})
		check(t, err)
		t.Cleanup(c.Close)
		_, err = c.Get(cache.NewObjectName("shop", "db"))
		if diff := cmp.Diff(error(apierrors.NewNotFound(want, "db")), err); diff != "" {
			t.Error(diff)
		}
	}
}

func TestBadInputGetsAnErrorThatNamesTheCause(t *testing.T) {
	open := func(informer assumecache.Informer, options assumecache.Options) error {
		_, err := assumecache.NewVolumes(informer, options)
		return err
	}
	wantError(t, open(nil, assumecache.Options{}), "informer is nil")
	wantError(t, open((*manualInformer)(nil), assumecache.Options{}), "informer is nil")
	wantError(t, open(struct{ assumecache.Informer }{newManualInformer()}, assumecache.Options{}), "no GetIndexer")
	wantError(t, open(newManualInformer(), assumecache.Options{TTL: -1}), "Options.TTL")
	wantError(t, open(newManualInformer(), assumecache.Options{FastIndexes: []string{"none"}}), `no index "none"`)
	taken := newManualInformer()
	check(t, taken.AddIndexers(cache.Indexers{"tandem.internal/assumecache": func(any) ([]string, error) { return nil, nil }}))
	wantError(t, open(taken, assumecache.Options{}), "does not pass the argument of Index")

	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	_, err := r.ByIndex("none", "gold")
	wantError(t, err, `no index "none"`)
	_, err = r.Assume(nil)
	wantError(t, err, "is nil")
	_, err = r.Write(context.Background(), nil)
	wantError(t, err, "is nil")
	wantError(t, r.RecordUpdate(nil), "is nil")
	wantError(t, r.RecordCreate(&volume{}), "no name")
	wantError(t, r.assume(pv("a", "u", 5, "gold")).Commit(pv("b", "v", 6, "gold")), "not the object that was assumed")
	(*assumecache.Assumption[*volume])(nil).Restore()

	claims, err := assumecache.NewClaims(r.manualInformer, assumecache.Options{})
	check(t, err)
	defer claims.Close()
	_, err = claims.Get(key("a"))
	wantError(t, err, "holds *v1.PersistentVolume")
	_, err = claims.List()
	wantError(t, err, "holds *v1.PersistentVolume")
	_, err = claims.ByIndex(plainIndex, "gold")
	wantError(t, err, "holds *v1.PersistentVolume")

	ofClaims := &manualInformer{store: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})}
	volumes := openRig(t, ofClaims, assumecache.Options{})
	defer volumes.Close()
	ofClaims.put(&corev1.PersistentVolumeClaim{})
	_, err = volumes.ByClass("gold")
	wantError(t, err, "holds *v1.PersistentVolumeClaim")
}
