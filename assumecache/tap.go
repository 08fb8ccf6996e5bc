package assumecache

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Fast indexes rest on how client-go's store calls index functions, which its documentation does not promise:
//
//  1. It calls them for the object of each add, update and delete, and for each object that a relist keeps, even if
//     they have never returned a value.
//  2. It keeps readers out from that call until the change is made. A query would otherwise miss a change that Get
//     shows, or read the key again too soon and keep the old copy.
//  3. Index passes its argument on to the index function as it is.
//
// checkStore tests the first two, and openStore the third.

// tapIndex is the index through which caches reach inside the store's lock.
const tapIndex = "tandem.internal/assumecache"

// A tap is an index function that indexes nothing, and notes each changed key in the journal of each open cache of its
// informer. Unlike a handler, it knows of a change before anyone can read it.
type tap struct {
	mu       sync.Mutex
	journals []*keySet
}

// A visit is passed to the tap in place of an object, and is run while the store cannot change.
type visit func(*tap)

func (t *tap) index(item any) ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch item := item.(type) {
	case visit:
		item(t)
	case metav1.Object:
		for _, j := range t.journals {
			j.Insert(cache.MetaObjectToName(item))
		}
	}
	return nil, nil
}

// locked runs v under the store's lock, so v must not read objects from the store.
func (s store) locked(v visit) {
	// The only error is a missing index. openStore rules that out, and an index cannot be removed.
	_, _ = s.Index(tapIndex, v)
}

// newScratchStore returns the store of an informer that never runs. The host's own must not be written to.
func newScratchStore() cache.Indexer {
	return cache.NewSharedIndexInformer(&cache.ListWatch{}, &metav1.PartialObjectMetadata{}, 0, cache.Indexers{}).GetIndexer()
}

// checkStore makes each kind of change to the empty store s, and returns an error if a tap could miss one.
func checkStore(s cache.Indexer) error {
	const name = "probe"
	var called, unlocked atomic.Bool
	var readers sync.WaitGroup
	err := s.AddIndexers(cache.Indexers{tapIndex: func(any) ([]string, error) {
		called.Store(true)
		var read atomic.Bool
		readers.Go(func() {
			_, _, _ = s.GetByKey(name)
			read.Store(true)
		})
		// A reader that the store keeps out cannot be waited for. So this may miss a fault, but never invents one.
		for range 3 {
			runtime.Gosched()
		}
		if read.Load() {
			unlocked.Store(true)
		}
		return nil, nil
	}})
	if err != nil {
		return err
	}
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, change := range []struct {
		what string
		make func() error
	}{
		{"an add", func() error { return s.Add(obj) }},
		{"an update", func() error { return s.Update(obj) }},
		{"a batch", func() error { return updateInBatch(s, obj) }},
		{"a relist", func() error { return s.Replace([]any{obj}, "1") }},
		{"a delete", func() error { return s.Delete(obj) }},
	} {
		err := change.make()
		inTime := called.Swap(false)
		if readers.Wait(); err == nil && (!inTime || unlocked.Load()) {
			err = errors.New("it does not call index functions under its lock")
		}
		if err != nil {
			return fmt.Errorf("this client-go's store cannot keep a fast index fresh: on %s, %w: use an older client-go, "+
				"or New without fast indexes", change.what, err)
		}
	}
	return nil
}

// updateInBatch updates obj as an informer does that has several events waiting.
func updateInBatch(s cache.Indexer, obj metav1.Object) error {
	batches, ok := s.(cache.TransactionStore)
	if !ok {
		return s.Update(obj)
	}
	if err := batches.Transaction(cache.Transaction{Object: obj, Type: cache.TransactionTypeUpdate}); err != nil {
		return err
	}
	return nil
}
