package syncer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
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

// syncStatus shows the lower claim's size and the progress of its changes on the upper claim. Phase and access modes
// are the upper binder's.
func (w *world) syncStatus() decision {
	// The volume is updated first, as a resizer does it, and that waits while it is pending.
	if w.claim.Status.Phase != corev1.ClaimBound || w.lower.Status.Phase != corev1.ClaimBound || w.volume.Status.Phase == corev1.VolumePending {
		return decision{}
	}
	lower, status := w.lower.Status.DeepCopy(), w.claim.Status.DeepCopy()
	status.Capacity = lower.Capacity
	status.AllocatedResources = lower.AllocatedResources
	status.AllocatedResourceStatuses = lower.AllocatedResourceStatuses
	status.Conditions = slices.DeleteFunc(status.Conditions, comesUp)
	for _, condition := range lower.Conditions {
		if comesUp(condition) {
			status.Conditions = append(status.Conditions, condition)
		}
	}
	if class := w.currentAttributeClass(); class != "" {
		status.CurrentVolumeAttributesClassName = &class
	}
	status.ModifyVolumeStatus = nil
	if modify := lower.ModifyVolumeStatus; modify != nil && modify.TargetVolumeAttributesClassName == attributeClassOf(&w.lower.Spec) {
		status.ModifyVolumeStatus = &corev1.ModifyVolumeStatus{
			TargetVolumeAttributesClassName: w.lower.record.Sent.AttributeClass,
			Status:                          modify.Status,
		}
	}
	w.showRefusal(status, w.syncRequest(), corev1.PersistentVolumeClaimControllerResizeError)
	w.showRefusal(status, w.syncAttributeClass(), corev1.PersistentVolumeClaimVolumeModifyVolumeError)

	if equality.Semantic.DeepEqual(status, &w.claim.Status) {
		return decision{}
	}
	return patchClaim(updateStatus, w.claim, func(c *pvc) { c.Status = *status })
}

// showRefusal adds a condition for a change that the lower API server did not even accept.
func (w *world) showRefusal(status *corev1.PersistentVolumeClaimStatus, change decision, kind corev1.PersistentVolumeClaimConditionType) {
	r, found := w.refusals[change.do]
	if !found || r.patch != change.patch {
		return
	}
	condition := corev1.PersistentVolumeClaimCondition{
		Type: kind, Status: corev1.ConditionTrue, Reason: reasonRefused, Message: r.message,
		LastTransitionTime: metav1.NewTime(r.since).Rfc3339Copy(),
	}
	sameKind := func(c corev1.PersistentVolumeClaimCondition) bool { return c.Type == kind }
	if i := slices.IndexFunc(w.claim.Status.Conditions, sameKind); i >= 0 && w.claim.Status.Conditions[i].Reason == reasonRefused {
		condition.LastTransitionTime = w.claim.Status.Conditions[i].LastTransitionTime
	}
	status.Conditions = append(slices.DeleteFunc(status.Conditions, sameKind), condition)
}

// currentAttributeClass is the upper name of the attribute class that was last sent, once the disk has it.
func (w *world) currentAttributeClass() string {
	if w.lower == nil {
		return ""
	}
	current := ptr.Deref(w.lower.Status.CurrentVolumeAttributesClassName, "")
	if current == "" || current != attributeClassOf(&w.lower.Spec) {
		return ""
	}
	return w.lower.record.Sent.AttributeClass
}
