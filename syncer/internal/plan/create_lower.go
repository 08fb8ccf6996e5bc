package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tandem/tandem/syncer/internal/record"
)

// createLower takes the next step towards the lower claim that build describes. again is set if there may
// have been an earlier one.
func createLower(w *World, build func(*World) (*pvc, Decision), again bool) Decision {
	name, occupant := w.Target.Name, w.Target.OccupantRecord
	pending := Resting(Pending)
	if reasons := validation.IsDNS1123Label(name.Namespace); len(reasons) > 0 {
		return cannotServe(w,
			pending.Warn(ReasonUnservable, "namespace %s is mapped to %q, which is invalid (%s): correct the host's namespace mapping",
				w.Claim.Namespace, name.Namespace, strings.Join(reasons, ", ")))
	}
	switch {
	case w.LowerScope != "" && w.LowerScope != name.Namespace:
		return cannotServe(w, pending.Warn(ReasonUnservable,
			"namespace %s is mapped to %s, but the lower informers watch only %s: correct the host's namespace mapping",
			w.Claim.Namespace, name.Namespace, w.LowerScope))
	case w.LowerCluster != "" && slices.Contains(w.Route, w.LowerCluster):
		return cannotServe(w, pending.Warn(ReasonUnservable,
			"this claim has come from the lower cluster of %q, and is not sent back in a loop: correct the syncers' clusters or class maps",
			w.Owner))
	case w.Target.Occupant == nil:
	case occupant == nil && (record.OwnerOf(w.Target.Occupant) != "" || w.Volume != nil):
		return cannotServe(w, pending.Warn(ReasonNameTaken,
			"lower claim %s already exists and is not owned by %q: use a claim of another name, or map this namespace elsewhere", name,
			w.Owner))
	case occupant == nil:
		return cannotServe(w, pending.Warn(ReasonNameTaken,
			"lower claim %s already exists and is not owned by %q: for a new disk, use a claim of another name, "+
				"or map this namespace elsewhere. If its data is meant for this claim, whoever keeps it can run in the lower cluster: %s",
			name, w.Owner, w.offerCommand(name)))
	case w.Target.HasItsData:
		return pending.Warn(ReasonNameTaken,
			"this claim was restored without its volume, and lower claim %s has its data: to get that, "+
				"create this claim with volumeName %s; "+
				"to start empty, remove its label %s", name, w.Target.Occupant.Annotations[record.AnnUpperVolume],
			record.LabelVeleroRestore)
	case occupant.Holders.Outside(w.UpperCluster) && !record.Terminating(w.Target.Occupant):
		return pending.Warn(ReasonNameTaken,
			"lower claim %s holds the disk of a claim of this name in another upper cluster: to get that disk, "+
				"create this claim with volumeName %s; to start empty, give the claim another name",
			name, w.Target.Occupant.Annotations[record.AnnUpperVolume])
	default:
		return waiting(w, "waiting for an earlier lower claim %s to go: look for a lower pod that still uses it", name)
	}
	claim, instead := build(w)
	switch {
	case claim == nil:
		return instead
	case w.Target.NamespaceMissing && w.DisableNamespaceCreation:
		return cannotServe(w, pending.Warn(ReasonUnservable, "lower namespace %s does not exist: create it", name.Namespace))
	case w.Target.NamespaceMissing:
		return NewNamespace(name.Namespace, w.Owner)
	case again || w.Target.Spare:
		// Under the usual name, the API server refuses a second lower claim. Under a spare one only a live read can.
		return Decision{Step: RecreateLowerClaim, Object: claim, State: Pending}
	case CloneSourceOf(claim) != "":
		return Decision{Step: CreateLowerClone, Object: claim, State: Pending}
	}
	return Decision{Step: CreateLowerClaim, Object: claim, State: Pending}
}

// createLowerAgain is createLower for an upper volume that has lost its lower claim.
func createLowerAgain(w *World, build func(*World) (*pvc, Decision)) Decision {
	switch d := createLower(w, build, true); {
	case record.Terminating(w.Claim) || w.Claim.Spec.VolumeName == "":
		return Resting(Pending)
	case !w.ServeNamespace(w.Claim.Namespace):
		return Resting(Pending).Warn(ReasonUnservable,
			"%q does not serve namespace %s: bind volume %s in another", w.Owner, w.Claim.Namespace, w.Name)
	case d.Step == RecreateLowerClaim && w.Record.UpperClaimUID == w.Claim.UID:
		return d.Warn(ReasonDeletedBelow,
			"lower claim %s was deleted, and is made again for the disk that was kept", w.Record.LowerClaim.ObjectName())
	default:
		return d
	}
}

// createsBelow reports whether the step creates a lower claim, or its namespace.
func (d Decision) createsBelow() bool {
	return d.Step.Creates(TheLowerClaim) || d.Step == CreateNamespace
}
