package assumecache

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

type store struct{ cache.Indexer }

func openStore(informer Informer) (store, error) {
	if informers.IsNil(informer) {
		return store{}, errors.New("assumecache: the informer is nil")
	}
	source, ok := informer.(informers.Indexed)
	if !ok {
		return store{}, fmt.Errorf("assumecache: the informer (%T) has no GetIndexer method, so its store cannot be read: "+
			"use an informer for all namespaces, or a client-go informer and a cache for each namespace", informer)
	}
	if err := informers.EnsureIndex(source, tapIndex, new(tap).index); err != nil {
		return store{}, fmt.Errorf("assumecache: %w", err)
	}
	s := store{source.GetIndexer()}
	reached := false
	s.locked(func(*tap) { reached = true })
	if !reached {
		return store{}, fmt.Errorf("assumecache: the store (%T) does not pass the argument of Index to our index function: "+
			"rename any foreign index named %q, or else use an older client-go", s.Indexer, tapIndex)
	}
	return s, nil
}

func (s store) indexFunc(name string) (cache.IndexFunc, error) {
	var index cache.IndexFunc
	// GetIndexers returns the store's own map unlocked, and reading that while someone adds an index is fatal.
	s.locked(func(*tap) { index = s.GetIndexers()[name] })
	if index == nil {
		return nil, fmt.Errorf("the informer has no index %q: add it with AddIndexers", name)
	}
	return index, nil
}

// item returns the store's value for key, or nil. An informer's store reports no errors.
func (s store) item(key cache.ObjectName) any {
	item, _, _ := s.GetByKey(key.String())
	return item
}

func (s store) object(key cache.ObjectName) metav1.Object {
	obj, _ := s.item(key).(metav1.Object)
	return obj
}
