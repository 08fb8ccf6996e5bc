// Package shrinking gives the memory of a map or a slice back as it empties, which Go does not do by itself.
package shrinking

import "maps"

// Small is the size up to which a container is not worth shrinking.
const Small = 64

// Map is a Go map that is copied to a smaller one once it is mostly empty. The zero value is ready for use.
type Map[K comparable, V any] struct {
	// Items is for reading only.
	Items map[K]V
	peak  int
}

// Put sets the value of key.
func (m *Map[K, V]) Put(key K, value V) {
	if m.Items == nil {
		m.Items = map[K]V{}
	}
	m.Items[key] = value
	m.peak = max(m.peak, len(m.Items))
}

// Remove may replace Items, so a loop over it that is under way can still meet keys removed later.
func (m *Map[K, V]) Remove(key K) {
	delete(m.Items, key)
	if m.peak > Small && len(m.Items) < m.peak/4 {
		smaller := make(map[K]V, len(m.Items))
		maps.Copy(smaller, m.Items)
		m.Items, m.peak = smaller, len(smaller)
	}
}

// Slice returns s, moved to a smaller array if it has become mostly spare room.
func Slice[E any](s []E) []E {
	if cap(s) > Small && len(s) < cap(s)/4 {
		return append(make([]E, 0, 2*len(s)), s...)
	}
	return s
}
