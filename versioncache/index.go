package versioncache

import (
	"hash/maphash"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"
)

const (
	slots      = 2048 // With 50 entries, 97% of other objects' events find their slot empty.
	minBuckets = 64
)

// key is an object's name with its hashes, which are worked out once and outside the mutex.
type key struct {
	cache.ObjectName
	slot uint32 // From the name alone, to spare most events a second hash.
	hash uint32
}

// index finds entries by key. It is a chained hash table, because a Go map would keep the memory of its largest size
// and hash the name three times for each write. Only slotOf, mayHave and key may be used without the mutex.
type index struct {
	seed     maphash.Seed
	occupied [slots]atomic.Int32 // Counts the entries by slot.

	buckets []*entry // Chained by entry.next. The length is a power of two.
	size    int
}

func (x *index) slotOf(name string) uint32 { return uint32(maphash.String(x.seed, name)) }

// mayHave reports false only if no entry has a name with that slot.
func (x *index) mayHave(slot uint32) bool { return x.occupied[slot%slots].Load() != 0 }

// set fills k in place. Here and for records and events, that is measurably faster than returning a struct.
func (k *key) set(x *index, namespace, name string, slot uint32) {
	k.Namespace, k.Name, k.slot, k.hash = namespace, name, slot, slot*31+x.slotOf(namespace)
}

// key is small enough to be inlined, which keeps its result on the stack.
func (x *index) key(namespace, name string) *key {
	k := new(key)
	k.init(x, namespace, name)
	return k
}

func (k *key) init(x *index, namespace, name string) { k.set(x, namespace, name, x.slotOf(name)) }

func (x *index) bucket(k *key) **entry { return &x.buckets[k.hash&uint32(len(x.buckets)-1)] }

func (x *index) find(k *key) *entry {
	e := *x.bucket(k)
	for e != nil && (e.key.hash != k.hash || e.key.ObjectName != k.ObjectName) {
		e = e.next
	}
	return e
}

func (x *index) insert(e *entry) {
	x.chain(e)
	x.occupied[e.key.slot%slots].Add(1)
	if x.size++; x.size > len(x.buckets) {
		x.resize(2 * len(x.buckets))
	}
}

func (x *index) remove(e *entry) {
	link := x.bucket(&e.key)
	for *link != e {
		link = &(*link).next
	}
	*link, e.next = e.next, nil
	x.occupied[e.key.slot%slots].Add(-1)
	if x.size--; len(x.buckets) > minBuckets && x.size < len(x.buckets)/8 {
		x.resize(len(x.buckets) / 2)
	}
}

func (x *index) chain(e *entry) {
	head := x.bucket(&e.key)
	e.next, *head = *head, e
}

func (x *index) resize(buckets int) {
	old := x.buckets
	x.buckets = make([]*entry, buckets)
	for _, e := range old {
		for e != nil {
			next := e.next
			x.chain(e)
			e = next
		}
	}
}
