package assumecache

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

type kind uint8

const (
	assumed     kind = iota // obj is a change that has not been written yet
	written                 // obj is the server's answer
	terminating             // we deleted an object that finalizers or a grace period hold; obj is our copy with a deletion time
	deleted                 // we deleted obj, and it is hidden
	buried                  // the informer saw obj go, and its store has no version by which to know late answers
)

// An entry lays one object over the store. A key has a stack of assumptions, seldom more than one, on top of at most
// one entry of another kind, which is called its write.
type entry[T metav1.Object] struct {
	key  cache.ObjectName
	obj  T
	kind kind
	// live is true while the entry is in the overlay.
	live bool
	// finished is true once the host has committed or restored an assumption.
	finished bool
	// certain is true if the host has said that obj is gone. An answer can only suggest that.
	certain bool
	// outside is true if Options.InScope says that the informer will not hold obj.
	outside bool
	// version is that of obj, or empty if that is not a number.
	version string
	// base is, for an assumption, the copy that it changes, and for a write, the store's copy when last looked at.
	base metav1.Object
	// covered is, for an assumption, the earlier one that it hides, and coveredBy the later one that hides it. All have the same base.
	covered, coveredBy *entry[T]
	// earlier holds the unconfirmed writes that this one replaced, oldest first, where versions cannot identify them.
	earlier []metav1.Object

	deadline     time.Duration // since the cache's epoch
	older, newer *entry[T]
	serial       uint64
	row          row[*entry[T]]
}

func (e *entry[T]) visible() bool { return e.kind < deleted && !e.outside }

// final reports whether the object is taken to be gone. After a plain delete it may turn out to be terminating.
func (e *entry[T]) final() bool { return e.kind == deleted && e.obj.GetDeletionTimestamp() != nil }
