package assumecache

import (
	"maps"

	"k8s.io/client-go/tools/cache"
)

// smallMap is the size up to which a container is not worth shrinking.
const smallMap = 64

// A table is a map that gives memory back as it empties, which Go's maps do not. The zero value is ready for use.
type table[K comparable, V any] struct {
	items map[K]V
	peak  int
}

func (t *table[K, V]) put(key K, value V) {
	if t.items == nil {
		t.items = map[K]V{}
	}
	t.items[key] = value
	t.peak = max(t.peak, len(t.items))
}

// remove may replace the map, so a loop over items that is under way can still meet keys removed later.
func (t *table[K, V]) remove(key K) {
	delete(t.items, key)
	if t.peak > smallMap && len(t.items) < t.peak/4 {
		smaller := make(map[K]V, len(t.items))
		maps.Copy(smaller, t.items)
		t.items, t.peak = smaller, len(smaller)
	}
}

// shrunk returns s, moved to a smaller array if it has become mostly spare room.
func shrunk[E any](s []E) []E {
	if cap(s) > smallMap && len(s) < cap(s)/4 {
		return append(make([]E, 0, 2*len(s)), s...)
	}
	return s
}

// A keySet collects keys that are then handled all at once. The zero value is ready for use.
type keySet map[cache.ObjectName]struct{}

func (s *keySet) add(key cache.ObjectName) {
	if *s == nil {
		*s = keySet{}
	}
	(*s)[key] = struct{}{}
}

func (s *keySet) reset() {
	if len(*s) > smallMap {
		*s = nil
	}
	clear(*s)
}
