package assumecache

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/shrinking"
)

// refreshEvery is how many events share the fixed cost of a refresh.
const refreshEvery = 32

// A mirror keeps, for each value of each fast index, a slice of the objects that readers see. It learns from the tap
// which keys changed, and a query re-reads just those. Slices kept by a handler would be stale inside other handlers,
// and versions cannot tell when a handler has worked through a relist.
//
// The methods that the cache calls do nothing on a nil mirror.
type mirror[T metav1.Object] struct {
	store   store
	indexes []*fastIndex[T]
	journal journal
	drain   visit  // moves the journal's keys to stale
	stale   keySet // keys to re-read
	serial  uint64 // that of the overlay at the last refresh
	events  uint
	// stored has a row for each key that was in the store when last read, and unstored for each that only an entry shows.
	stored, unstored shrinking.Map[cache.ObjectName, *row[T]]
}

type fastIndex[T metav1.Object] struct {
	name    string
	values  cache.IndexFunc
	buckets shrinking.Map[string, *bucket[T]]
}

// A bucket holds the objects with one value. rows[i] is the row of objects[i].
type bucket[T metav1.Object] struct {
	index   *fastIndex[T]
	value   string
	objects []T
	rows    []*row[T]
}

type row[T metav1.Object] struct {
	stored T
	places []place[T]
}

type place[T metav1.Object] struct {
	bucket   *bucket[T]
	position int
}

func newMirror[T metav1.Object](s store, names []string, own []*fastIndex[T]) (*mirror[T], error) {
	m := &mirror[T]{store: s, indexes: own}
	for _, name := range names {
		values, err := s.indexFunc(name)
		if err != nil {
			return nil, err
		}
		if m.index(name) == nil {
			m.indexes = append(m.indexes, &fastIndex[T]{name: name, values: values})
		}
	}
	m.drain = func(*tap) {
		if len(m.stale) == 0 {
			m.stale, m.journal.keys = m.journal.keys, m.stale
		}
		for key := range m.journal.keys {
			m.stale.add(key)
		}
		m.journal.keys.reset()
	}
	s.subscribe(&m.journal)
	for _, item := range s.List() {
		if obj, ok := item.(metav1.Object); ok {
			m.stale.add(cache.MetaObjectToName(obj))
		}
	}
	return m, nil
}

func (m *mirror[T]) close() {
	if m != nil {
		m.store.unsubscribe(&m.journal)
	}
}

// entryEnded notes that readers no longer see e. If no refresh has met e, there is nothing to undo.
func (m *mirror[T]) entryEnded(e *entry[T]) {
	if m != nil && e.serial <= m.serial {
		m.stale.add(e.key)
	}
}

// due counts an event, and reports whether its handler should refresh. Queries do that for themselves: the handler only
// keeps their share small, and lets go of objects that have left the store.
func (m *mirror[T]) due(gone bool) bool {
	if m == nil {
		return false
	}
	m.events++
	return gone || m.events%refreshEvery == 0
}

func (m *mirror[T]) index(name string) *fastIndex[T] {
	if m != nil {
		for _, index := range m.indexes {
			if index.name == name {
				return index
			}
		}
	}
	return nil
}

// refreshMirror brings the mirror up to date with the store and the overlay. A key that fails stays stale.
func (c *Cache[T]) refreshMirror() error {
	m := c.mirror
	if m == nil {
		return nil
	}
	m.store.locked(m.drain)
	for e := c.overlay.newest; e != nil && e.serial > m.serial; e = e.older {
		m.stale.add(e.key)
	}
	if m.missedRemovals() {
		for key := range m.stored.Items {
			m.stale.add(key)
		}
	}
	var failed []cache.ObjectName
	var failure error
	for key := range m.stale {
		stored := c.store.object(key)
		visible := stored
		if c.overlay.top(key) != nil {
			c.review(key, stored)
			visible = shown(c.overlay.top(key), stored)
		}
		if err := m.set(key, stored, visible); err != nil {
			failed, failure = append(failed, key), err
		}
	}
	m.stale.reset()
	m.serial = c.overlay.serial
	for _, key := range failed {
		m.stale.add(key)
	}
	return failure
}

// missedRemovals reports whether a relist may have dropped objects. A relist shows the tap every object that it keeps
// and none that it drops. So after one, every key that is not stale is gone, and testing any one of them is enough.
func (m *mirror[T]) missedRemovals() bool {
	for key, r := range m.stored.Items {
		if m.stale.has(key) {
			continue
		}
		if m.store.item(key) == any(r.stored) {
			return false
		}
		// An ordinary change since the last drain must not cost a pass over all objects.
		if m.store.locked(m.drain); !m.stale.has(key) {
			return true
		}
	}
	return false
}

// set files key under the values of visible. Both objects may be nil.
func (m *mirror[T]) set(key cache.ObjectName, stored, visible metav1.Object) error {
	r, wasStored := m.stored.Items[key]
	if !wasStored {
		r = m.unstored.Items[key]
	}
	if r == nil {
		r = &row[T]{}
	}
	var ok bool
	if r.stored, ok = stored.(T); !ok && stored != nil {
		return wrongType[T](stored)
	}
	switch {
	case stored != nil && wasStored:
	case stored != nil:
		m.stored.Put(key, r)
		m.unstored.Remove(key)
	case visible != nil:
		m.unstored.Put(key, r)
		m.stored.Remove(key)
	default:
		m.stored.Remove(key)
		m.unstored.Remove(key)
	}
	obj, ok := visible.(T)
	if !ok {
		r.leaveBuckets(0)
		return nil
	}
	filed := 0
	for _, index := range m.indexes {
		values, err := index.values(obj)
		if err != nil {
			r.leaveBuckets(filed)
			return fmt.Errorf("index %s: %w", key, err)
		}
		for i, value := range values {
			if !slices.Contains(values[:i], value) {
				r.file(filed, index, value, obj)
				filed++
			}
		}
	}
	r.leaveBuckets(filed)
	return nil
}

// file makes the bucket of value the row's nth place. Most changes leave an object where it is.
func (r *row[T]) file(n int, index *fastIndex[T], value string, obj T) {
	if n < len(r.places) {
		if p := r.places[n]; p.bucket.index == index && p.bucket.value == value {
			p.bucket.objects[p.position] = obj
			return
		}
		r.leaveBuckets(n)
	}
	b := index.buckets.Items[value]
	if b == nil {
		b = &bucket[T]{index: index, value: value}
		index.buckets.Put(value, b)
	}
	r.places = append(r.places, place[T]{b, len(b.objects)})
	b.objects, b.rows = append(b.objects, obj), append(b.rows, r)
}

// leaveBuckets fills each of the row's places but the first keep with the last object of that bucket.
func (r *row[T]) leaveBuckets(keep int) {
	for _, p := range r.places[keep:] {
		b, last := p.bucket, len(p.bucket.rows)-1
		moved := b.rows[last]
		b.objects[p.position], b.rows[p.position] = b.objects[last], moved
		for i := range moved.places {
			if moved.places[i].bucket == b {
				moved.places[i].position = p.position
			}
		}
		b.objects, b.rows = shrinking.Slice(slices.Delete(b.objects, last, last+1)), shrinking.Slice(slices.Delete(b.rows, last, last+1))
		if last == 0 {
			b.index.buckets.Remove(b.value)
		}
	}
	r.places = slices.Delete(r.places, keep, len(r.places))
}
