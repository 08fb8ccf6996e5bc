package plan

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// State is where an upper volume or an upper snapshot content stands, for Stats.
type State uint8

// The states.
const (
	Unknown State = iota // Not reconciled yet.
	NotOurs
	Pending
	Bound // Of a snapshot: ready.
	BoundWithoutDisk
	Releasing
	Retained
	Lost
	Projected
	Orphaned
	Failed // Only snapshots fail.
	StateCount
)

// KeepsItsName reports whether a lower claim in this state stays until a person acts.
func (s State) KeepsItsName() bool { return s == Orphaned || s == Retained || s == Lost }

// Served reports whether a user has what they asked for.
func (s State) Served() bool { return s == Bound || s == BoundWithoutDisk || s == Projected }

// The reasons of our Events, each explained in docs/events.md. A claim that is served without trouble gets none.
const (
	ReasonWaiting       = "WaitingForLowerCluster"
	ReasonUnservable    = "Unservable"
	ReasonNameTaken     = "LowerNameTaken"
	ReasonRefused       = "RequestRefused"
	ReasonRequestFailed = "RequestFailed"
	ReasonDeletedBelow  = "DeletedBelow"
	ReasonLost          = "VolumeLost"
	ReasonRecovered     = "VolumeRecovered"
	ReasonShared        = "SharedDisk"
	ReasonRetained      = "VolumeRetained"
	ReasonOrphaned      = "Orphaned"
	ReasonOrphanDeleted = "OrphanDeleted"
	ReasonDamagedRecord = "DamagedRecord"

	ReasonOfferAccepted  = "OfferAccepted"
	ReasonOfferRefused   = "OfferRefused"
	ReasonDiskNotDeleted = "DiskNotDeleted"

	ReasonNoDisk      = "BoundWithoutDisk"
	ReasonSteered     = "SteeredToSource"
	ReasonUnreachable = "LowerClusterUnreachable"
	ReasonPlaceholder = "PlaceholderFailed"
	ReasonCannotWatch = "CannotWatch"
)

// Notice is an Event to record.
type Notice struct{ Type, Reason, Message string }

// Decision is the next step, or the reason why there is none.
type Decision struct {
	Step Step
	// Object is the one to create or delete, or the one that Patch applies to.
	Object metav1.Object
	// Patch is a merge patch without its preconditions.
	Patch string
	// State applies if there is no step, or it cannot be taken for now.
	State State
	// Notice is recorded once the step is done.
	Notice Notice
	// Recheck asks for another look after this long, for a decision that time alone will change.
	Recheck time.Duration
	// Outdated asks for another look with World.Unhurried.
	Outdated bool
}

// Resting is the decision to do nothing.
func Resting(s State) Decision { return Decision{State: s} }

// In sets the state.
func (d Decision) In(s State) Decision {
	d.State = s
	return d
}

// Warn adds a Warning Event.
func (d Decision) Warn(reason, format string, args ...any) Decision {
	d.Notice = Notice{corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...)}
	return d
}

// Tell adds a Normal Event.
func (d Decision) Tell(reason, format string, args ...any) Decision {
	d.Notice = Notice{corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...)}
	return d
}

// After asks for another look no later than this.
func (d Decision) After(wait time.Duration) Decision {
	if wait > 0 && (d.Recheck == 0 || wait < d.Recheck) {
		d.Recheck = wait
	}
	return d
}

// Edit is the step that makes a change to an object, or no step if that changes nothing.
func Edit[T record.Patchable[T]](step Step, obj T, change func(T)) Decision {
	if patch := record.Diff(obj, change); patch != "" {
		return Decision{Step: step, Object: obj, Patch: patch}
	}
	return Decision{}
}

// or adds to a decision to rest what another has to say, and when it wants the next look.
func (d Decision) or(other Decision) Decision {
	if d.Notice == (Notice{}) {
		d.Notice = other.Notice
	}
	return d.After(other.Recheck)
}

// Damaged is the decision for an object whose record cannot be read.
func Damaged(why error) Decision {
	return Resting(Lost).Warn(ReasonDamagedRecord, "%v: nothing is changed until it is restored, or a release that can read it runs", why)
}

// NewNamespace is the step that creates a lower namespace.
func NewNamespace(name, owner string) Decision {
	return Decision{Step: CreateNamespace, Object: record.NewNamespace(name, owner), State: Pending}
}

// MayDestroyDisk reports whether the step can lead to a disk's destruction. Undoing our Retain can: it destroys a Released
// disk, and leaves any other unprotected.
func (d Decision) MayDestroyDisk() bool {
	endsClaim := d.Step == DestroyLowerClaim || d.Step == LetDiskGo
	return endsClaim && d.Object.(*pvc).Spec.VolumeName != "" || d.Step == RestoreDiskPolicy
}
