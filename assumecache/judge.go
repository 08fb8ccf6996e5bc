package assumecache

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/removal"
)

// An outcome says whether a write still has to be laid over the store.
type outcome uint8

const (
	pending   outcome = iota
	delivered         // it is over, by a change of the store's copy for which handlers get an event
	passed            // it is over, perhaps without an event
)

// against judges a write by the store's copy, which is nil if there is none, and by a version that the store had
// reached before that copy was read. It notes the copy for the next time.
func (e *entry[T]) against(stored metav1.Object, storeVersion string) outcome {
	base := e.base
	e.base = stored
	reached := atLeast(storeVersion, e.version)
	switch {
	case e.kind == buried:
		return when(stored != nil, delivered)
	case stored != nil && base != nil && newer(base.GetResourceVersion(), stored.GetResourceVersion()):
		return delivered // Only a restored server moves an object backwards.
	case e.kind != written && sameUID(stored, e.obj):
		// The object is still there. It outlived the delete if the server shows it terminating, unless our write was
		// the one that ended its termination. It was not if the server keeps the object with nothing in sight to hold it.
		return when(!e.final() && stored.GetDeletionTimestamp() != nil || !e.certain && removal.Due(stored), delivered)
	case e.version == "":
		return e.withoutVersions(base, stored)
	case e.kind == written && stored != nil && atLeast(stored.GetResourceVersion(), e.version):
		return delivered
	case stored != nil && newer(stored.GetResourceVersion(), e.version):
		return delivered
	case e.kind != written && stored != nil && stored.GetResourceVersion() == e.version:
		return pending // Still there, and without a UID to say so.
	case e.kind != written && reached && base != nil && stored == nil:
		return delivered
	case storeVersion == "" && sameUID(base, e.obj) && !sameUID(stored, e.obj):
		return delivered
	default:
		return when(reached, passed)
	}
}

// withoutVersions ends a write at the first change of the store's copy that is not the echo of an earlier write.
func (e *entry[T]) withoutVersions(base, stored metav1.Object) outcome {
	if same(base, stored) {
		return pending
	}
	echo := slices.IndexFunc(e.earlier, func(write metav1.Object) bool { return same(write, stored) })
	e.earlier = e.earlier[echo+1:]
	return when(echo < 0, delivered)
}

// supersedes reports whether e tells of a later state than old, the key's present write.
func (e *entry[T]) supersedes(old *entry[T], created bool) bool {
	// Without UIDs, only a create tells that a name stands for a new object.
	oneObject := e.obj.GetUID() == old.obj.GetUID() && (e.obj.GetUID() != "" || !created)
	ordered := e.version != "" && old.version != ""
	switch {
	case !oneObject:
		return !ordered || newer(e.version, old.version)
	case old.kind == buried || old.certain:
		return false
	case old.final():
		return e.certain || e.kind == written && removal.Due(e.obj) && newer(e.version, old.version)
	case e.kind != written:
		return old.kind != deleted || e.final()
	case old.kind != written && e.obj.GetDeletionTimestamp() == nil:
		return false
	default:
		return !ordered || newer(e.version, old.version)
	}
}

func when(condition bool, o outcome) outcome {
	if condition {
		return o
	}
	return pending
}
