package syncer

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
)

// action is a step that the syncer can take. Each is one request, but for confirm, which is one read an object.
type action string

const (
	rest    action = ""
	confirm action = "read live"

	createNamespace  action = "create the lower namespace"
	createLowerClaim action = "create the lower claim"
	sendMetadata     action = "update the lower claim's labels and annotations"
	sendRequest      action = "resize the lower claim"
	sendAttributes   action = "change the lower claim's attribute class"
	deleteLowerClaim action = "delete the lower claim"

	retainDisk       action = "retain the lower volume"
	restoreDisk      action = "restore the lower volume's reclaim policy"
	reserveDisk      action = "bind the lower volume again"
	createProjection action = "create the lower volume"
	deleteProjection action = "delete the lower volume"

	publish      action = "create the upper volume"
	updateVolume action = "update the upper volume"
	guardVolume  action = "update the upper volume's finalizer"
	deleteVolume action = "delete the upper volume"

	updateStatus action = "update the upper claim's status"
	handBack     action = "hand the upper claim back to the scheduler"
	lockClaim    action = "mark the upper claim as projected"
)

// object is what the action writes to.
func (a action) object() objects {
	switch a {
	case createLowerClaim, sendMetadata, sendRequest, sendAttributes, deleteLowerClaim:
		return theLowerClaim
	case retainDisk, restoreDisk, reserveDisk, createProjection, deleteProjection:
		return theLowerVolume
	case publish, updateVolume, guardVolume, deleteVolume:
		return theUpperVolume
	case updateStatus, handBack, lockClaim:
		return theUpperClaim
	default:
		return 0
	}
}

// state is where an upper volume stands, for Stats.
type state uint8

const (
	stateUnknown state = iota // Not reconciled yet.
	stateNone                 // Nothing here is ours.
	statePending
	stateBound
	stateReleasing
	stateRetained
	stateLost
	stateProjected
	stateOrphan
	stateCount
)

// holdsItsName reports whether a lower claim in this state stays until a person acts.
func (s state) holdsItsName() bool { return s == stateOrphan || s == stateRetained || s == stateLost }

// decision is the next step, or the reason why there is none.
type decision struct {
	do action
	// read is what confirm reads.
	read objects
	// claim or volume is the object to create or delete, or the one that patch applies to.
	claim  *pvc
	volume *pv
	// patch is a merge patch without its preconditions.
	patch string

	// state holds if the step is rest, or cannot be taken for now.
	state state
	// notice is recorded once the step is done.
	notice notice
	// recheck asks for another look after this long, for a decision that time alone will change.
	recheck time.Duration
}

func resting(s state) decision { return decision{state: s} }

func (d decision) in(s state) decision {
	d.state = s
	return d
}

func (d decision) warn(reason, format string, args ...any) decision {
	d.notice = notice{corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...)}
	return d
}

func (d decision) tell(reason, format string, args ...any) decision {
	d.notice = notice{corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...)}
	return d
}

func (d decision) after(wait time.Duration) decision {
	if wait > 0 && (d.recheck == 0 || wait < d.recheck) {
		d.recheck = wait
	}
	return d
}

// once returns d if the given objects were just read live, and otherwise the step that reads them. The plan is then
// made again from the answers, so d is taken only if it still follows.
func (w *world) once(needed objects, d decision) decision {
	if missing := needed &^ w.live; missing != 0 && d.do != rest {
		if d.do == confirm {
			missing |= d.read
		}
		return decision{do: confirm, read: missing, state: d.state}
	}
	return d
}

// unlessDeleted leaves out the live read of an object that a watch showed being deleted.
func unlessDeleted(object objects, seen bool) objects {
	if seen {
		return 0
	}
	return object
}

func patchClaim(do action, claim *pvc, change func(*pvc)) decision {
	before, after := claim.DeepCopy(), claim.DeepCopy()
	change(after)
	return patching(decision{do: do, claim: claim}, before, after)
}

func patchVolume(do action, volume *pv, change func(*pv)) decision {
	before, after := volume.DeepCopy(), volume.DeepCopy()
	change(after)
	return patching(decision{do: do, volume: volume}, before, after)
}

// patching gives d the difference between two copies, or returns no step if there is none. Writes are patches because
// an update would erase what an informer transform dropped, and fields that only a newer server knows.
func patching[T *pvc | *pv](d decision, before, after T) decision {
	encode := func(obj T) []byte {
		// Removing the last key of a map would patch the map away, and with it the keys that a transform hid from us.
		meta := any(obj).(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
		metav1.SetMetaDataLabel(meta, keyPrefix, "")
		metav1.SetMetaDataAnnotation(meta, keyPrefix, "")
		meta.ManagedFields = nil
		text, _ := json.Marshal(obj) // API objects always marshal.
		return text
	}
	original := encode(before)
	// Its errors are for malformed JSON and for conflicts with a third document, and there is neither.
	patch, _ := jsonmergepatch.CreateThreeWayJSONMergePatch(original, encode(after), original)
	if d.patch = string(patch); d.patch == "{}" {
		return decision{}
	}
	return d
}
