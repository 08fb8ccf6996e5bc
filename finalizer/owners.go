package finalizer

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// A target that owns its referrer waits for ever after a plain delete: the garbage collector deletes the referrer only
// once the target is gone. This file finds such referrers, so that the Event can say so.

// links are what one referrer points to. Both lists are sorted, and have no key twice.
type links struct {
	targets []cache.ObjectName
	// owners has the ownerKey of each target that may own the referrer. It does if the UID is the target's.
	owners []cache.ObjectName
}

// newLinks takes over targets.
func newLinks(referrer metav1.Object, targets []cache.ObjectName) links {
	var owners []cache.ObjectName
	if len(targets) > 0 && referrer.GetDeletionTimestamp() == nil { // A terminating one does not wait for the collector.
		for _, owner := range referrer.GetOwnerReferences() {
			for _, target := range targets {
				if target.Name == owner.Name {
					owners = append(owners, ownerKey(target, owner.UID))
				}
			}
		}
	}
	slices.SortFunc(targets, compareKeys)
	slices.SortFunc(owners, compareKeys)
	return links{slices.Compact(targets), slices.Compact(owners)}
}

// ownerKey stands for one incarnation of a target in an index. No name has a slash.
func ownerKey(target cache.ObjectName, uid types.UID) cache.ObjectName {
	target.Name += "/" + string(uid)
	return target
}

// targetOf undoes ownerKey.
func targetOf(owner cache.ObjectName) cache.ObjectName {
	owner.Name, _, _ = strings.Cut(owner.Name, "/")
	return owner
}

// A finding is a target's referrers, and those among them that it owns.
type finding struct{ all, owned sample }

func (f finding) hold(kind string) Hold {
	hold := f.all.hold(kind)
	if f.owned.count > 0 {
		first := sample{f.owned.first[:1], f.owned.count}
		hold.Advice = "it owns " + summarize(first.hold(kind)) + ", which the garbage collector deletes only after its owner: " +
			"delete that yourself, or delete this object again with --cascade=foreground"
	}
	return hold
}
