package assumecache

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/tandem/tandem/internal/shrinking"
)

// overlay holds the entries, arranged so that no operation has to look at all of them. It decides nothing.
type overlay[T metav1.Object] struct {
	assumptions shrinking.Map[cache.ObjectName, *entry[T]]
	writes      shrinking.Map[cache.ObjectName, *entry[T]]
	// The entries form a list in the order they were added. All live equally long, so that is also the order of expiry.
	oldest, newest *entry[T]
	serial         uint64
	// awaited holds the writes whose version the store has yet to reach, lowest first.
	awaited *btree.BTree[*entry[T]]
	// indexes holds those that have been queried.
	indexes map[string]*overlayIndex[T]
}

// An overlayIndex covers the entries up to serial. Later ones are added by the next query, so that a write pays nothing
// for an index that is not asked before the informer confirms it.
type overlayIndex[T metav1.Object] struct {
	index[*entry[T]]
	serial uint64
}

func newOverlay[T metav1.Object]() overlay[T] {
	const degree = 16
	return overlay[T]{indexes: map[string]*overlayIndex[T]{}, awaited: btree.New(degree, func(a, b *entry[T]) bool {
		return newer(b.version, a.version) || a.version == b.version && a.serial < b.serial
	})}
}

func (o *overlay[T]) layer(k kind) *shrinking.Map[cache.ObjectName, *entry[T]] {
	if k == assumed {
		return &o.assumptions
	}
	return &o.writes
}

// top returns the entry that readers see for key, or nil.
func (o *overlay[T]) top(key cache.ObjectName) *entry[T] {
	if e := o.assumptions.Items[key]; e != nil {
		return e
	}
	return o.writes.Items[key]
}

// add puts an assumption on top of e.covered, or a write where the key has none.
func (o *overlay[T]) add(e *entry[T]) {
	o.layer(e.kind).Put(e.key, e)
	if e.covered != nil {
		e.covered.coveredBy = e
	}
	o.serial++
	e.live, e.serial, e.older = true, o.serial, o.newest
	if o.newest == nil {
		o.oldest = e
	} else {
		o.newest.newer = e
	}
	o.newest = e
	if e.version != "" {
		o.awaited.ReplaceOrInsert(e)
	}
}

func (o *overlay[T]) remove(e *entry[T]) {
	layer := o.layer(e.kind)
	if e.covered != nil {
		e.covered.coveredBy = e.coveredBy
	}
	switch {
	case e.coveredBy != nil:
		e.coveredBy.covered = e.covered
	case e.covered != nil:
		layer.Put(e.key, e.covered)
	default:
		layer.Remove(e.key)
	}
	if e.older == nil {
		o.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		o.newest = e.older
	} else {
		e.newer.older = e.older
	}
	if e.version != "" {
		o.awaited.Delete(e)
	}
	e.row.leaveBuckets(0)
	e.live, e.older, e.newer, e.base = false, nil, nil, nil
	e.covered, e.coveredBy = nil, nil
}

func (o *overlay[T]) matching(x *overlayIndex[T], value string) ([]*entry[T], error) {
	var next *entry[T]
	for e := o.newest; e != nil && e.serial > x.serial; e = e.older {
		next = e
	}
	for e := next; e != nil; e = e.newer {
		if e.visible() {
			if _, err := e.row.file(len(e.row.places), &x.index, e.obj, e); err != nil {
				return nil, fmt.Errorf("index %s: %w", e.key, err)
			}
		}
		x.serial = e.serial
	}
	return x.list(value), nil
}
