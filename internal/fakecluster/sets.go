package fakecluster

import (
	"container/list"
	"iter"
	"maps"
	"slices"

	"k8s.io/client-go/tools/cache"
)

// The containers here keep an order, so that the same requests always lead the
// controllers to the same writes. Their zero values are empty.

// queue is a set of keys, oldest first.
type queue struct {
	order    list.List
	elements map[cache.ObjectName]*list.Element
}

func (q *queue) add(key cache.ObjectName) {
	if q.elements == nil {
		q.elements = map[cache.ObjectName]*list.Element{}
	}
	if q.elements[key] == nil {
		q.elements[key] = q.order.PushBack(key)
	}
}

func (q *queue) remove(key cache.ObjectName) {
	if e := q.elements[key]; e != nil {
		q.order.Remove(e)
		delete(q.elements, key)
	}
	if len(q.elements) == 0 {
		q.elements = nil // a map never shrinks
	}
}

func (q *queue) pop() (cache.ObjectName, bool) {
	for key := range q.all() {
		q.remove(key)
		return key, true
	}
	return cache.ObjectName{}, false
}

func (q *queue) all() iter.Seq[cache.ObjectName] {
	return func(yield func(cache.ObjectName) bool) {
		for e := q.order.Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(cache.ObjectName)) {
				return
			}
		}
	}
}

// references maps an object to the few that refer to it.
type references map[cache.ObjectName][]cache.ObjectName

func (r *references) set(target, referrer cache.ObjectName, present bool) {
	if *r == nil {
		*r = references{}
	}
	others := slices.DeleteFunc((*r)[target], func(key cache.ObjectName) bool { return key == referrer })
	switch {
	case present:
		(*r)[target] = append(others, referrer)
	case len(others) > 0:
		(*r)[target] = others
	default:
		delete(*r, target)
	}
}

// pools groups the claims or volumes of each class by their shape. Within a
// pool one matches as well as another, so matching need not look at them all.
type pools map[string]map[string]*queue

func (p *pools) set(class, shape string, key cache.ObjectName, present bool) {
	if *p == nil {
		*p = pools{}
	}
	if (*p)[class] == nil {
		(*p)[class] = map[string]*queue{}
	}
	shapes := (*p)[class]
	if shapes[shape] == nil {
		shapes[shape] = &queue{}
	}
	if present {
		shapes[shape].add(key)
		return
	}
	if shapes[shape].remove(key); shapes[shape].order.Len() == 0 {
		delete(shapes, shape)
	}
}

func (p pools) of(class string) []*queue {
	var queues []*queue
	for _, shape := range slices.Sorted(maps.Keys(p[class])) {
		queues = append(queues, p[class][shape])
	}
	return queues
}
