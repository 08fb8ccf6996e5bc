package assumecache

import (
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

type kind uint8

const (
	assumed     kind = iota // obj is a change that has not been written yet
	written                 // obj is the server's answer
	terminating             // we deleted an object that finalizers hold; obj is our copy with a deletion time
	deleted                 // we deleted obj, and it is hidden
	buried                  // the informer saw obj go, and its store has no version by which to know late answers
)

// An entry lays one object over the store. A key has at most one assumption, on top of at most one entry of another
// kind, which is called its write.
type entry[T metav1.Object] struct {
	key  cache.ObjectName
	obj  T
	kind kind
	// live is true while the entry is in the overlay.
	live bool
	// version is that of obj, or empty if that is not a number.
	version string
	// base is, for an assumption, the copy that it changes, and for a write, the store's copy when last looked at.
	base metav1.Object
	// earlier holds the unconfirmed writes that this one replaced, oldest first, where versions cannot identify them.
	earlier []metav1.Object
	// alone is the store's copy if this is an assumption of that one object, made with no write beneath it. Get may
	// then show obj without the lock while the store has that very copy. Several objects must appear together, so
	// they need the lock. Like key, obj and deadline, it does not change once the entry is added.
	alone metav1.Object
	// next and previous link the entries of one slot of the directory.
	next     atomic.Pointer[entry[T]]
	previous *entry[T]

	deadline     time.Time
	older, newer *entry[T]
	serial       uint64
	heapPosition int // from 1; 0 when not in the heap
	postings     []posting[T]
}

func (e *entry[T]) visible() bool { return e.kind < deleted }

// final reports whether the object is known to be gone. After a plain delete it may turn out to be terminating.
func (e *entry[T]) final() bool { return e.kind == deleted && e.obj.GetDeletionTimestamp() != nil }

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
		// the one that ended its termination.
		return when(!e.final() && stored.GetDeletionTimestamp() != nil, delivered)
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
	case old.kind == buried || old.final():
		return false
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

// released reports whether obj is the answer to the write that removed its last finalizer. The server gives that
// answer with the old version, and deletes the object.
func released(obj metav1.Object) bool {
	if obj.GetDeletionTimestamp() == nil || len(obj.GetFinalizers()) > 0 {
		return false
	}
	grace := obj.GetDeletionGracePeriodSeconds()
	return grace == nil || *grace == 0
}

// same reports whether a and b, which may be nil, are one state of one object.
func same(a, b metav1.Object) bool {
	switch {
	case a == b:
		return true
	case a == nil || b == nil || a.GetUID() != b.GetUID() || a.GetResourceVersion() != b.GetResourceVersion():
		return false
	default:
		return a.GetResourceVersion() != "" || reflect.DeepEqual(a, b)
	}
}

func sameUID(a, b metav1.Object) bool {
	return a != nil && b != nil && a.GetUID() != "" && a.GetUID() == b.GetUID()
}

// order compares two versions. It reports false unless both are numbers.
func order(a, b string) (int, bool) {
	if a == "" || b == "" {
		return 0, false
	}
	sign, err := resourceversion.CompareResourceVersion(a, b)
	return sign, err == nil
}

func newer(a, b string) bool {
	sign, ok := order(a, b)
	return ok && sign > 0
}

func atLeast(a, b string) bool {
	sign, ok := order(a, b)
	return ok && sign >= 0
}

// numeric returns version if it is a number, and "" otherwise.
func numeric(version string) string {
	if _, ok := order(version, version); !ok {
		return ""
	}
	return version
}
