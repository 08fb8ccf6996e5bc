package finalizer

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/third_party/forked/golang/btree"
)

// A link leads from a referrer to a target. A second one has the owner's UID if an object of the target's name owns the
// referrer. Such a target waits for ever after a plain delete, since the garbage collector deletes the referrer only
// once its owner is gone, and the Event has to say so.
type link struct {
	target cache.ObjectName
	owner  types.UID
}

// newLinks returns a referrer's links, sorted and each once.
func newLinks(referrer metav1.Object, targets []cache.ObjectName) (links []link) {
	awaitsCollector := referrer.GetDeletionTimestamp() == nil
	for _, target := range targets {
		links = append(links, link{target: target})
		for _, owner := range referrer.GetOwnerReferences() {
			if awaitsCollector && owner.Name == target.Name {
				links = append(links, link{target, owner.UID})
			}
		}
	}
	slices.SortFunc(links, compareLinks)
	return slices.Compact(links)
}

// index maps targets to their referrers. It is kept from handler events, not as an informer index: those cannot be
// removed, copy all of a target's referrers on each read, and cannot be read on a multi-namespace informer.
type index struct {
	// links holds those of each referrer. The objects in events are no substitute: a delete may carry a state that no
	// earlier event showed.
	links map[cache.ObjectName][]link
	// referrers has no empty set. Each is ordered, so that the least few members are at hand whichever one leaves.
	referrers map[link]*btree.BTree[cache.ObjectName]
	spare     *btree.FreeList[cache.ObjectName] // Shared, or each set would have its own.
}

const treeDegree = 16

func newIndex() index {
	return index{
		links:     map[cache.ObjectName][]link{},
		referrers: map[link]*btree.BTree[cache.ObjectName]{},
		spare:     btree.NewFreeList[cache.ObjectName](btree.DefaultFreeListSize),
	}
}

// set replaces a referrer's links with a sorted list, and returns the targets of those that it gained or lost.
func (x index) set(referrer cache.ObjectName, links []link) (changed []cache.ObjectName) {
	old := x.links[referrer]
	for _, l := range old {
		if _, kept := slices.BinarySearchFunc(links, l, compareLinks); !kept {
			set := x.referrers[l]
			if set.Delete(referrer); set.Len() == 0 {
				delete(x.referrers, l)
			}
			changed = append(changed, l.target)
		}
	}
	for _, l := range links {
		if _, known := slices.BinarySearchFunc(old, l, compareLinks); !known {
			if x.referrers[l] == nil {
				x.referrers[l] = btree.NewWithFreeList(treeDegree, func(a, b cache.ObjectName) bool { return compareKeys(a, b) < 0 }, x.spare)
			}
			x.referrers[l].ReplaceOrInsert(referrer)
			changed = append(changed, l.target)
		}
	}
	if len(links) == 0 {
		delete(x.links, referrer)
	} else {
		x.links[referrer] = links
	}
	return slices.Compact(changed)
}

func (x index) hold(kind string, target cache.ObjectName, uid types.UID) Hold {
	hold := x.sample(kind, link{target: target}, namesShown)
	if owned := (link{target, uid}); uid != "" && x.referrers[owned] != nil {
		hold.Advice = "it owns " + summarize(x.sample(kind, owned, 1)) + ", which the garbage collector deletes only after its owner: " +
			"delete that yourself, or delete this object again with --cascade=foreground"
	}
	return hold
}

// sample names the least n referrers that have a link, and counts the rest. Taking the least makes a cache, a live list
// and a restarted process give the same Event.
func (x index) sample(kind string, l link, n int) Hold {
	set := x.referrers[l]
	if set == nil {
		return Hold{}
	}
	names := make([]string, 0, n)
	set.Ascend(func(referrer cache.ObjectName) bool {
		names = append(names, kind+" "+referrer.String())
		return len(names) < n
	})
	return Hold{By: names, More: set.Len() - len(names)}
}

func compareLinks(a, b link) int {
	return cmp.Or(compareKeys(a.target, b.target), cmp.Compare(a.owner, b.owner))
}

func compareKeys(a, b cache.ObjectName) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}
