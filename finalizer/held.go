package finalizer

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// A HeldObject is a terminating object that a guard has not released.
type HeldObject struct {
	Key cache.ObjectName
	UID types.UID
	// Since is when the object was deleted, so it lasts over a restart.
	Since time.Time
	// Outcome and Err are those of the last attempt.
	Outcome
	Err error
}

func newHeld(obj metav1.Object, now time.Time) HeldObject {
	// The timestamp is the end of the grace period, for kinds that have one.
	since := obj.GetDeletionTimestamp().Time
	if grace := obj.GetDeletionGracePeriodSeconds(); grace != nil {
		since = since.Add(-time.Duration(*grace) * time.Second)
	}
	if since.IsZero() || since.After(now) {
		since = now
	}
	return HeldObject{Key: cache.MetaObjectToName(obj), UID: obj.GetUID(), Since: since}
}

// Held lists the objects that the guard holds, the longest held first.
func (g *Guard[T]) Held() []HeldObject {
	held := slices.DeleteFunc(g.ledger.list(), func(h HeldObject) bool { return h.State == "" })
	slices.SortFunc(held, func(a, b HeldObject) int { return cmp.Or(a.Since.Compare(b.Since), compareKeys(a.Key, b.Key)) })
	return held
}

// Forget drops what the guard remembers of an object. A host that calls [Guard.Reconcile] itself calls Forget when it
// finds an object gone, since someone else may remove the finalizer from an object that the guard holds.
func (g *Guard[T]) Forget(key cache.ObjectName) {
	if g.ledger.remove(key) {
		_ = g.forgetAnswers(context.Background(), key) // A panic has been logged, and there is nothing left to hold.
	}
}
