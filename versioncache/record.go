package versioncache

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tandem/tandem/internal/removal"
)

// op is a kind of write or event.
type op uint8

const (
	opNone op = iota
	opCreate
	opUpdate
	opDelete
	opRelease // A write only: an update that removed the last finalizer, and with it the object.
	opUnknown // An intent only: the holder of a WriteLock may do anything.
)

// record describes a write: a finished one, or as an intent one that is in flight.
type record struct {
	op       op
	skip     bool
	unsure   bool // An update without a precondition. It may have changed nothing, so no event need follow.
	uid      types.UID
	from     string // The version precondition, or for a delete the version that the caller knew.
	to       string // The version in the answer. Empty for a delete.
	deadline time.Duration
}

// event is what the cache needs to know of an informer's notification.
type event struct {
	op          op
	uid         types.UID // Empty for a tombstone without an object.
	from, to    string
	doubtful    bool // No single write accounts for it: a resync, tombstone, initial add or change of UID.
	terminating bool
	finalizers  bool
	filtered    bool
}

func creating(mode Mode) record { return record{op: opCreate, skip: mode == Skip} }

func updating(from string, mode Mode) record {
	return record{op: opUpdate, skip: mode == Skip && from != "", unsure: from == "", from: from}
}

func deleting(obj metav1.Object, mode Mode) record {
	// Deleting a terminating object again may cause no event, and if it goes, someone else may have let it go.
	if present(obj) == nil || obj.GetUID() == "" || obj.GetDeletionTimestamp() != nil {
		return record{}
	}
	return record{op: opDelete, skip: mode == Skip, uid: obj.GetUID(), from: obj.GetResourceVersion()}
}

// answered turns an intent into a finished write. Its op is opNone if no event is to be expected.
func (r record) answered(answer metav1.Object) record {
	if r.op != opCreate && r.op != opUpdate {
		return r
	}
	switch r.uid, r.to = answer.GetUID(), answer.GetResourceVersion(); {
	case r.to == "": // The fake clientset: there is nothing to recognise an event by.
		r.op = opNone
	case r.op == opCreate:
		r.skip = r.skip && r.uid != ""
	case r.to != r.from:
	case r.uid != "" && removal.Due(answer): // The server answers the removal of the last finalizer with the old version.
		r.op = opRelease
	default: // The update changed nothing.
		r.op = opNone
	}
	return r
}

// caused reports whether ev is the event of the finished write r and of nothing else.
func (r *record) caused(ev *event) bool {
	if ev.doubtful || ev.uid != r.uid {
		return false
	}
	switch r.op {
	case opCreate:
		// The UID is not enough: a relist can merge later changes into the add.
		return ev.op == opCreate && ev.to == r.to
	case opUpdate:
		return ev.op == opUpdate && ev.from == r.from && ev.to == r.to
	case opDelete:
		// An object that lingered was removed by whoever ended the wait.
		return ev.op == opDelete && !ev.terminating && !ev.finalizers
	case opRelease:
		// The event shows the object as last stored. Without a finalizer there, our write changed nothing and
		// something else held the object, as its spec does for a namespace.
		return ev.op == opDelete && ev.finalizers
	default:
		return false
	}
}

// mayCause reports whether the intent r could turn out to be a reason to skip ev.
func (r *record) mayCause(ev *event) bool {
	if !r.skip || ev.doubtful || ev.filtered || ev.to == "" {
		return false
	}
	switch r.op {
	case opCreate:
		return ev.op == opCreate
	case opUpdate:
		return ev.op == opUpdate && ev.from == r.from || ev.op == opDelete && ev.finalizers
	case opDelete:
		return r.caused(ev)
	default:
		return true
	}
}

// overtakenBy reports whether an informer that has sent ev has nothing more to send about r.
func (r *record) overtakenBy(ev *event) bool {
	switch {
	case ev.op == opNone:
		return false
	case ev.op == opDelete && (ev.uid == r.uid || ev.uid == ""):
		return true
	case r.op == opCreate || r.op == opUpdate:
		return ev.to == r.to || older(r.to, ev.to)
	case ev.uid != r.uid:
		return older(r.from, ev.to) // A successor has the name.
	case r.op == opRelease:
		return older(r.to, ev.to) // Something that the answer did not show holds the object.
	default:
		return ev.terminating
	}
}

// outdates reports whether obj is a state from before r.
func (r *record) outdates(obj metav1.Object) bool {
	switch {
	case r.op == opCreate || r.op == opUpdate:
		return older(obj.GetResourceVersion(), r.to)
	case obj.GetUID() != r.uid:
		return older(obj.GetResourceVersion(), r.from)
	case r.op == opDelete:
		return obj.GetDeletionTimestamp() == nil
	default:
		return !removal.Due(obj)
	}
}

// older reports whether version a is known to come before b.
func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
