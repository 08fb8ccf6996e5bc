package finalizer

import (
	"cmp"
	"slices"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/third_party/forked/golang/btree"
)

// index maps targets to their referrers. It is kept from handler events, not as an informer index: those cannot be
// removed, copy all of a target's referrers on each read, and cannot be read on a multi-namespace informer.
type index struct {
	// targets holds each referrer's sorted targets. The objects in events are no substitute: a delete may carry a
	// state that no earlier event showed.
	targets   map[cache.ObjectName][]cache.ObjectName
	referrers map[cache.ObjectName]*referrerSet // No set is empty.
	spare     *btree.FreeList[cache.ObjectName] // Shared, or each set would have its own.
}

// A referrerSet is ordered, so that the least few members are at hand whichever one leaves.
type referrerSet = btree.BTree[cache.ObjectName]

const treeDegree = 16

func newIndex() index {
	return index{
		targets:   map[cache.ObjectName][]cache.ObjectName{},
		referrers: map[cache.ObjectName]*referrerSet{},
		spare:     btree.NewFreeList[cache.ObjectName](btree.DefaultFreeListSize),
	}
}

// set replaces a referrer's targets with a sorted list, and returns those that it gained or lost.
func (x index) set(referrer cache.ObjectName, targets []cache.ObjectName) (changed []cache.ObjectName) {
	old := x.targets[referrer]
	for _, target := range old {
		if _, kept := slices.BinarySearchFunc(targets, target, compareKeys); !kept {
			x.remove(target, referrer)
			changed = append(changed, target)
		}
	}
	for _, target := range targets {
		if _, known := slices.BinarySearchFunc(old, target, compareKeys); !known {
			x.add(target, referrer)
			changed = append(changed, target)
		}
	}
	if len(targets) == 0 {
		delete(x.targets, referrer)
	} else {
		x.targets[referrer] = targets
	}
	return changed
}

func (x index) add(target, referrer cache.ObjectName) {
	set := x.referrers[target]
	if set == nil {
		set = btree.NewWithFreeList(treeDegree, func(a, b cache.ObjectName) bool { return compareKeys(a, b) < 0 }, x.spare)
		x.referrers[target] = set
	}
	set.ReplaceOrInsert(referrer)
}

func (x index) remove(target, referrer cache.ObjectName) {
	set := x.referrers[target]
	if set.Delete(referrer); set.Len() == 0 {
		delete(x.referrers, target)
	}
}

// lookup describes a target's referrers.
func (x index) lookup(target cache.ObjectName) sample {
	set := x.referrers[target]
	if set == nil {
		return sample{}
	}
	first := make([]cache.ObjectName, 0, namesShown)
	set.Ascend(func(member cache.ObjectName) bool {
		first = append(first, member)
		return len(first) < namesShown
	})
	return sample{first, set.Len()}
}

// A sample is the least few referrers of a target and the count of all. Taking the least makes a cache, a live list
// and a restarted process give the same Event.
type sample struct {
	first []cache.ObjectName
	count int
}

func (s sample) with(referrer cache.ObjectName) sample {
	return sample{keepLeast(s.first, referrer), s.count + 1}
}

func (s sample) hold(kind string) Hold {
	if s.count == 0 {
		return Hold{}
	}
	hold := Hold{By: make([]string, len(s.first)), More: s.count - len(s.first)}
	for i, referrer := range s.first {
		hold.By[i] = kind + " " + referrer.String()
	}
	return hold
}

func keepLeast(least []cache.ObjectName, key cache.ObjectName) []cache.ObjectName {
	if len(least) == namesShown {
		if compareKeys(key, least[namesShown-1]) > 0 {
			return least
		}
		least = least[:namesShown-1]
	}
	at, _ := slices.BinarySearchFunc(least, key, compareKeys)
	return slices.Insert(least, at, key)
}

func compareKeys(a, b cache.ObjectName) int {
	if a.Namespace != b.Namespace {
		return cmp.Compare(a.Namespace, b.Namespace)
	}
	return cmp.Compare(a.Name, b.Name)
}
