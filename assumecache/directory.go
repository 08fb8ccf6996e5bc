package assumecache

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	slotBits = 10
	// maxWalk is how many entries of a slot are looked at before the cache's lock and maps are the cheaper way.
	maxWalk = 4
)

// A directory finds a key's entry without a lock, so that readers do not queue behind writers of other objects. It is
// changed only under the cache's lock.
type directory[T metav1.Object] struct {
	slots [1 << slotBits]slot[T]
}

// A slot lists the entries whose keys hash to it.
type slot[T metav1.Object] struct {
	// changes rises before and after each change of the list, so it is odd during one. By it a reader also notices an
	// entry that came and went.
	changes atomic.Uint64
	first   atomic.Pointer[entry[T]]
}

func (d *directory[T]) slot(key cache.ObjectName) *slot[T] {
	return &d.slots[mix(mix(0, key.Namespace), key.Name)>>(64-slotBits)]
}

// mix adds text to hash. It is weaker than maphash and quicker, which is the right trade on the path of every Get: keys
// that share a slot cost their readers the lock at most.
func mix(hash uint64, text string) uint64 {
	const odd = 0x9e3779b97f4a7c15 // 2^64 over the golden ratio, which carries every bit into the top ones.
	switch n := len(text); {
	case n >= 8:
		last := binary.LittleEndian.Uint64([]byte(text[n-8:]))
		for ; len(text) > 8; text = text[8:] {
			hash = bits.RotateLeft64(hash+binary.LittleEndian.Uint64([]byte(text[:8])), 21)
		}
		hash += last
	case n >= 4:
		hash ^= uint64(binary.LittleEndian.Uint32([]byte(text)))<<32 | uint64(binary.LittleEndian.Uint32([]byte(text[n-4:])))
	case n > 0:
		hash ^= uint64(text[0])<<16 | uint64(text[n/2])<<8 | uint64(text[n-1])
	}
	high, low := bits.Mul64(hash, odd)
	return high ^ low
}

func (d *directory[T]) add(e *entry[T]) {
	s := d.slot(e.key)
	s.changes.Add(1)
	if first := s.first.Load(); first != nil {
		first.previous = e
		e.next.Store(first)
	}
	s.first.Store(e)
	s.changes.Add(1)
}

func (d *directory[T]) remove(e *entry[T]) {
	s := d.slot(e.key)
	s.changes.Add(1)
	next := e.next.Load()
	if e.previous == nil {
		s.first.Store(next)
	} else {
		e.previous.next.Store(next)
	}
	if next != nil {
		next.previous = e.previous
		e.next.Store(nil)
	}
	e.previous = nil
	s.changes.Add(1)
}

// find returns the key's only entry, or nil if it has none. It is not certain if the key has several, or the list is
// long. The answer holds only if the slot did not change meanwhile.
func (s *slot[T]) find(key cache.ObjectName) (found *entry[T], certain bool) {
	for e, walked := s.first.Load(), 0; e != nil; e, walked = e.next.Load(), walked+1 {
		if walked == maxWalk {
			return nil, false
		}
		if e.key == key {
			if found != nil {
				return nil, false
			}
			found = e
		}
	}
	return found, true
}

func (s *slot[T]) unchangedSince(before uint64) bool {
	return before%2 == 0 && s.changes.Load() == before
}
