package assumecache

import (
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/shrinking"
)

// An index keeps a slice of elements for each value of an index function, so that a query is one copy.
type index[E any] struct {
	name    string
	values  cache.IndexFunc
	buckets shrinking.Map[string, *bucket[E]]
}

// A bucket holds the elements with one value. rows[i] is the row of elements[i].
type bucket[E any] struct {
	index    *index[E]
	value    string
	elements []E
	rows     []*row[E]
}

// A row has the places of one element, in any number of indexes.
type row[E any] struct{ places []place[E] }

type place[E any] struct {
	bucket   *bucket[E]
	position int
}

func (x *index[E]) list(value string) []E {
	if b := x.buckets.Items[value]; b != nil {
		return slices.Clone(b.elements)
	}
	return nil
}

// file puts element under the values of obj, as the row's places from the nth on, and returns the number of the next.
func (r *row[E]) file(n int, x *index[E], obj any, element E) (int, error) {
	values, err := x.values(obj)
	if err != nil {
		return n, err
	}
	for i, value := range values {
		if slices.Contains(values[:i], value) {
			continue
		}
		// Most changes leave an element where it is.
		if n == len(r.places) || r.places[n].bucket.index != x || r.places[n].bucket.value != value {
			r.leaveBuckets(n)
			b := x.buckets.Items[value]
			if b == nil {
				b = &bucket[E]{index: x, value: value}
				x.buckets.Put(value, b)
			}
			r.places = append(r.places, place[E]{b, len(b.elements)})
			b.elements, b.rows = append(b.elements, element), append(b.rows, r)
		}
		r.places[n].bucket.elements[r.places[n].position] = element
		n++
	}
	return n, nil
}

// leaveBuckets fills each of the row's places but the first keep with the last element of that bucket.
func (r *row[E]) leaveBuckets(keep int) {
	for _, p := range r.places[keep:] {
		b, last := p.bucket, len(p.bucket.rows)-1
		moved := b.rows[last]
		b.elements[p.position], b.rows[p.position] = b.elements[last], moved
		for i := range moved.places {
			if moved.places[i].bucket == b {
				moved.places[i].position = p.position
			}
		}
		b.elements, b.rows = shrinking.Slice(slices.Delete(b.elements, last, last+1)), shrinking.Slice(slices.Delete(b.rows, last, last+1))
		if last == 0 {
			b.index.buckets.Remove(b.value)
		}
	}
	r.places = slices.Delete(r.places, keep, len(r.places))
}
