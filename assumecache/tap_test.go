package assumecache

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/cache"
)

type fault string

const (
	neverCalls  fault = "never"
	callsBefore fault = "before it locks"
	callsAfter  fault = "after it unlocks"
)

// faultyStore is client-go's store, but for how it calls its index function on one kind of change.
type faultyStore struct {
	cache.Indexer
	on    string
	fault fault
	index cache.IndexFunc
	muted bool
}

func (s *faultyStore) AddIndexers(indexers cache.Indexers) error {
	s.index = indexers[tapIndex]
	return s.Indexer.AddIndexers(cache.Indexers{tapIndex: func(obj any) ([]string, error) {
		if s.muted {
			return nil, nil
		}
		return s.index(obj)
	}})
}

// begin starts a change, and returns the function that ends it.
func (s *faultyStore) begin(what string, obj any) (end func()) {
	s.muted = what == s.on
	callIf := func(f fault) {
		if s.muted && s.fault == f {
			_, _ = s.index(obj)
		}
	}
	callIf(callsBefore)
	return func() { callIf(callsAfter) }
}

func (s *faultyStore) Add(obj any) error {
	defer s.begin("an add", obj)()
	return s.Indexer.Add(obj)
}

func (s *faultyStore) Update(obj any) error {
	defer s.begin("an update", obj)()
	return s.Indexer.Update(obj)
}

func (s *faultyStore) Transaction(changes ...cache.Transaction) *cache.TransactionError {
	defer s.begin("a batch", changes[0].Object)()
	return s.Indexer.(cache.TransactionStore).Transaction(changes...)
}

func (s *faultyStore) Replace(list []any, version string) error {
	defer s.begin("a relist", list[0])()
	return s.Indexer.Replace(list, version)
}

func (s *faultyStore) Delete(obj any) error {
	defer s.begin("a delete", obj)()
	return s.Indexer.Delete(obj)
}

func TestStoreThatDoesNotCallIndexFunctionsUnderItsLockIsRefused(t *testing.T) {
	// The check sees an unlocked call only if a reader gets to run in time.
	for fault, tries := range map[fault]int{neverCalls: 1, callsBefore: 10_000, callsAfter: 10_000} {
		for _, what := range []string{"an add", "an update", "a batch", "a relist", "a delete"} {
			var err error
			for i := 0; i < tries && err == nil; i++ {
				err = checkStore(&faultyStore{Indexer: newScratchStore(), on: what, fault: fault})
			}
			if err == nil || !strings.Contains(err.Error(), "on "+what) {
				t.Errorf("a store that on %s calls %s: got error %v", what, fault, err)
			}
		}
	}
}

func TestClientGosStoreIsNeverRefused(t *testing.T) {
	for range 200 {
		if err := checkStore(newScratchStore()); err != nil {
			t.Fatal(err)
		}
	}
}
