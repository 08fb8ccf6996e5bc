package assumecache

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/shrinking"
)

// A mirror keeps, for each value of each fast index, a slice of the objects that readers see. It learns from the tap
// which keys changed, and a query re-reads just those. Slices kept by a handler would be stale inside other handlers,
// and versions cannot tell when a handler has worked through a relist.
//
// The methods that the cache calls do nothing on a nil mirror.
type mirror[T metav1.Object] struct {
	store   store
	indexes []*index[T]
	journal keySet // the keys that changed in the store, guarded by the tap's lock
	stale   keySet // keys to re-read
	serial  uint64 // that of the overlay at the last refresh
	rows    shrinking.Map[cache.ObjectName, *mirrored[T]]
}

type mirrored[T metav1.Object] struct {
	row[T]
	stored metav1.Object // the store's copy when last read, or nil if only an entry shows the object
}

type keySet = sets.Set[cache.ObjectName]

func newMirror[T metav1.Object](s store, names []string, own []*index[T]) (*mirror[T], error) {
	m := &mirror[T]{store: s, indexes: own, journal: keySet{}, stale: keySet{}}
	for _, name := range sets.New(names...).UnsortedList() {
		values, err := s.indexFunc(name)
		if err != nil {
			return nil, err
		}
		m.indexes = append(m.indexes, &index[T]{name: name, values: values})
	}
	s.locked(func(t *tap) { t.journals = append(t.journals, &m.journal) })
	for _, item := range s.List() {
		if obj, ok := item.(metav1.Object); ok {
			m.stale.Insert(cache.MetaObjectToName(obj))
		}
	}
	return m, nil
}

func (m *mirror[T]) drain() {
	m.store.locked(func(*tap) {
		if len(m.stale) == 0 {
			m.stale, m.journal = m.journal, m.stale
		}
		maps.Copy(m.stale, m.journal)
		m.journal = emptied(m.journal)
	})
}

// emptied reuses a set, unless that would keep the memory of a large one.
func emptied(s keySet) keySet {
	if len(s) > shrinking.Small {
		return keySet{}
	}
	return s.Clear()
}

func (m *mirror[T]) close() {
	if m != nil {
		m.store.locked(func(t *tap) {
			t.journals = slices.DeleteFunc(t.journals, func(j *keySet) bool { return j == &m.journal })
		})
	}
}

// entryEnded notes that readers no longer see e. If no refresh has met e, there is nothing to undo.
func (m *mirror[T]) entryEnded(e *entry[T]) {
	if m != nil && e.serial <= m.serial {
		m.stale.Insert(e.key)
	}
}

func (m *mirror[T]) index(name string) *index[T] {
	if m != nil {
		for _, x := range m.indexes {
			if x.name == name {
				return x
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
	m.drain()
	for e := c.overlay.newest; e != nil && e.serial > m.serial; e = e.older {
		m.stale.Insert(e.key)
	}
	if m.missedRemovals() {
		for key := range m.rows.Items {
			m.stale.Insert(key)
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
	m.stale, m.serial = emptied(m.stale).Insert(failed...), c.overlay.serial
	return failure
}

// missedRemovals reports whether a relist may have dropped objects. A relist shows the tap every object that it keeps
// and none that it drops. So after one, every key that is not stale is gone, and testing any one of them is enough.
func (m *mirror[T]) missedRemovals() bool {
	for key, r := range m.rows.Items {
		if r.stored == nil || m.stale.Has(key) {
			continue
		}
		if m.store.object(key) == r.stored {
			return false
		}
		// An ordinary change since the last drain must not cost a pass over all objects.
		if m.drain(); !m.stale.Has(key) {
			return true
		}
	}
	return false
}

// set files key under the values of visible. Both objects may be nil.
func (m *mirror[T]) set(key cache.ObjectName, stored, visible metav1.Object) (err error) {
	obj, isVisible := visible.(T)
	if visible != nil && !isVisible {
		return wrongType[T](visible)
	}
	r := m.rows.Items[key]
	if r == nil {
		r = &mirrored[T]{}
		m.rows.Put(key, r)
	}
	if r.stored = stored; stored == nil && visible == nil {
		m.rows.Remove(key)
	}
	filed := 0
	for i := 0; isVisible && err == nil && i < len(m.indexes); i++ {
		filed, err = r.file(filed, m.indexes[i], obj, obj)
	}
	if r.leaveBuckets(filed); err != nil {
		return fmt.Errorf("index %s: %w", key, err)
	}
	return nil
}
