package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// comesUp reports whether a condition is one that a resizer or a kubelet writes. Upstairs the syncer stands for both.
func comesUp(condition corev1.PersistentVolumeClaimCondition) bool {
	switch condition.Type {
	case corev1.PersistentVolumeClaimResizing, corev1.PersistentVolumeClaimFileSystemResizePending,
		corev1.PersistentVolumeClaimControllerResizeError, corev1.PersistentVolumeClaimNodeResizeError,
		corev1.PersistentVolumeClaimVolumeModifyingVolume, corev1.PersistentVolumeClaimVolumeModifyVolumeError:
		return true
	default:
		return false
	}
}

// atRest reports whether a status has no trace of a resize or an attribute class.
func atRest(s *corev1.PersistentVolumeClaimStatus) bool {
	resized := len(s.Conditions)+len(s.AllocatedResources)+len(s.AllocatedResourceStatuses) > 0
	return !resized && s.ModifyVolumeStatus == nil && s.CurrentVolumeAttributesClassName == nil
}

// syncStatus shows the lower claim's size and the progress of its changes on the upper claim. Phase and access modes
// are the upper binder's.
func syncStatus(w *World) Decision {
	// The volume is updated first, as a resizer does it, and that waits while it is pending.
	bothBound := w.Claim.Status.Phase == corev1.ClaimBound && w.Lower.Status.Phase == corev1.ClaimBound
	if !bothBound || w.Volume.Status.Phase == corev1.VolumePending {
		return Decision{}
	}
	sameSize := w.Claim.Status.Capacity.Storage().Equal(*w.Lower.Status.Capacity.Storage())
	if sameSize && atRest(&w.Claim.Status) && atRest(&w.Lower.Status) && len(w.Refusals) == 0 {
		return Decision{} // This is nearly every claim, and copying its status would be a tenth of a restart's work.
	}
	lower, status := w.Lower.Status.DeepCopy(), w.Claim.Status.DeepCopy()
	status.Capacity = lower.Capacity
	// Once a resize is over, its allocation is not worth a write to a server that may drop it.
	if status.AllocatedResources != nil || !lower.AllocatedResources.Storage().Equal(*lower.Capacity.Storage()) {
		status.AllocatedResources = lower.AllocatedResources
	}
	status.AllocatedResourceStatuses = lower.AllocatedResourceStatuses
	status.Conditions = slices.DeleteFunc(status.Conditions, comesUp)
	for _, condition := range lower.Conditions {
		if comesUp(condition) {
			status.Conditions = append(status.Conditions, condition)
		}
	}
	if class := currentAttributeClass(w); class != "" {
		status.CurrentVolumeAttributesClassName = &class
	}
	status.ModifyVolumeStatus = nil
	modify := lower.ModifyVolumeStatus
	if modify != nil && modify.TargetVolumeAttributesClassName == record.AttributeClassOf(&w.Lower.Spec) {
		status.ModifyVolumeStatus = &corev1.ModifyVolumeStatus{
			TargetVolumeAttributesClassName: w.Lower.Record.Sent.AttributeClass,
			Status:                          modify.Status,
		}
	}
	showRefusal(w, status, syncRequest(w), corev1.PersistentVolumeClaimControllerResizeError)
	showRefusal(w, status, syncAttributeClass(w), corev1.PersistentVolumeClaimVolumeModifyVolumeError)

	if equality.Semantic.DeepEqual(status, &w.Claim.Status) {
		return Decision{}
	}
	d := Edit(UpdateStatus, w.Claim, func(c *pvc) { c.Status = *status })
	r, found := w.Refusals[UpdateStatus]
	if dropped := found && r.Patch == d.Patch && r.RetryAt.IsZero(); dropped && sameButForAllocation(*status, w.Claim.Status) {
		return Decision{} // A server before Kubernetes 1.32 drops those fields, which is no fault.
	}
	return d
}

func sameButForAllocation(a, b corev1.PersistentVolumeClaimStatus) bool {
	a.AllocatedResources, a.AllocatedResourceStatuses = b.AllocatedResources, b.AllocatedResourceStatuses
	return equality.Semantic.DeepEqual(a, b)
}

// showRefusal adds a condition for a change that the lower API server did not even accept.
func showRefusal(w *World, status *corev1.PersistentVolumeClaimStatus, change Decision, kind corev1.PersistentVolumeClaimConditionType) {
	r, found := w.Refusals[change.Step]
	if !found || r.Patch != change.Patch {
		return
	}
	condition := corev1.PersistentVolumeClaimCondition{
		Type: kind, Status: corev1.ConditionTrue, Reason: ReasonRefused, Message: r.Message,
		LastTransitionTime: metav1.NewTime(r.Since).Rfc3339Copy(),
	}
	sameKind := func(c corev1.PersistentVolumeClaimCondition) bool { return c.Type == kind }
	if i := slices.IndexFunc(w.Claim.Status.Conditions, sameKind); i >= 0 && w.Claim.Status.Conditions[i].Reason == ReasonRefused {
		condition.LastTransitionTime = w.Claim.Status.Conditions[i].LastTransitionTime
	}
	status.Conditions = append(slices.DeleteFunc(status.Conditions, sameKind), condition)
}
