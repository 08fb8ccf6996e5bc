package assumecache

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

// tapIndex is the index through which caches reach inside the store's lock.
const tapIndex = "tandem.internal/assumecache"

// A tap is an index function that indexes nothing. The store calls it under its lock for the old and the new copy of
// every change, so that, unlike a handler, it knows of a change before anyone can read it. All caches on an informer
// share one tap, which refers to a cache's journal only until that cache is closed.
type tap struct {
	mu       sync.Mutex
	journals []*journal
}

// A journal holds the keys that changed in the store. The tap's lock guards it.
type journal struct{ keys keySet }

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
			j.keys.add(cache.MetaObjectToName(item))
		}
	}
	return nil, nil
}

// store reads an informer's indexer.
type store struct {
	cache.Indexer
	keyBuffers sync.Pool
}

func indexed(informer Informer) (informers.Indexed, error) {
	if informers.IsNil(informer) {
		return nil, errors.New("assumecache: the informer is nil")
	}
	source, ok := informer.(informers.Indexed)
	if !ok {
		return nil, fmt.Errorf("assumecache: the informer (%T) has no GetIndexer method, so its store cannot be read: "+
			"use an informer for all namespaces, or a client-go informer and a cache for each namespace", informer)
	}
	return source, nil
}

func openStore(informer Informer) (*store, error) {
	source, err := indexed(informer)
	if err != nil {
		return nil, err
	}
	if err := informers.EnsureIndex(source, tapIndex, new(tap).index); err != nil {
		return nil, fmt.Errorf("assumecache: %w", err)
	}
	s := &store{Indexer: source.GetIndexer()}
	s.keyBuffers.New = func() any { return new([]byte) }
	reached := false
	s.locked(func(*tap) { reached = true })
	if !reached {
		return nil, fmt.Errorf("assumecache: the informer has a foreign index named %q: rename it", tapIndex)
	}
	return s, nil
}

// locked runs v under the store's lock, so v must not read objects from the store.
func (s *store) locked(v visit) {
	// The only error is a missing index. openStore rules that out, and an index cannot be removed.
	_, _ = s.Index(tapIndex, v)
}

func (s *store) subscribe(j *journal) {
	s.locked(func(t *tap) { t.journals = append(t.journals, j) })
}

func (s *store) unsubscribe(j *journal) {
	s.locked(func(t *tap) { t.journals = slices.DeleteFunc(t.journals, func(o *journal) bool { return o == j }) })
}

func (s *store) indexFunc(name string) (cache.IndexFunc, error) {
	var index cache.IndexFunc
	// GetIndexers returns the store's own map unlocked, and reading that while someone adds an index is fatal.
	s.locked(func(*tap) { index = s.GetIndexers()[name] })
	if index == nil {
		return nil, fmt.Errorf("the informer has no index %q: add it with AddIndexers", name)
	}
	return index, nil
}

// item returns the store's value for key, or nil. An informer's store reports no errors.
func (s *store) item(key cache.ObjectName) any {
	if key.Namespace == "" {
		item, _, _ := s.GetByKey(key.Name)
		return item
	}
	// key.String would allocate on every read. The store only looks the string up, so a borrowed buffer will do.
	buffer := s.keyBuffers.Get().(*[]byte)
	*buffer = append(append(append((*buffer)[:0], key.Namespace...), '/'), key.Name...)
	item, _, _ := s.GetByKey(unsafe.String(unsafe.SliceData(*buffer), len(*buffer)))
	s.keyBuffers.Put(buffer)
	return item
}

// object returns the store's copy, or nil.
func (s *store) object(key cache.ObjectName) metav1.Object {
	obj, _ := s.item(key).(metav1.Object)
	return obj
}
