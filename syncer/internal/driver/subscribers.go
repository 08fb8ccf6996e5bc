package driver

import "k8s.io/apimachinery/pkg/util/sets"

// subscribers are the names that have asked for each key, by the key's hash. A collision only causes a needless reconcile.
// Nearly every key has one subscriber, for which a set would cost ten times the memory.
type subscribers[S comparable] struct {
	first  map[uint64]S
	others map[uint64]sets.Set[S]
}

func (all subscribers[S]) add(hash uint64, s S) {
	if _, taken := all.first[hash]; !taken {
		all.first[hash] = s
	} else if all.others[hash] == nil {
		all.others[hash] = sets.New(s)
	} else {
		all.others[hash].Insert(s)
	}
}

func (all subscribers[S]) remove(hash uint64, s S) {
	if all.first[hash] == s {
		delete(all.first, hash)
	} else if all.others[hash].Delete(s).Len() == 0 {
		delete(all.others, hash)
	}
}

func (all subscribers[S]) each(hash uint64, do func(S)) {
	if s, found := all.first[hash]; found {
		do(s)
	}
	for s := range all.others[hash] {
		do(s)
	}
}
