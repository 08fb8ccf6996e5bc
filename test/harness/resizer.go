package harness

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// modify brings a bound claim's volume to the size and attributes class that the claim asks for. It plays both
// external-resizer and the kubelet, so a resize finishes without a pod.
func (p *Provisioner) modify(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	attributes := ptr.Deref(claim.Spec.VolumeAttributesClassName, "")
	reclass := attributes != "" && attributes != ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, "")
	grow := claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0
	if claim.Status.Phase != corev1.ClaimBound || !reclass && !grow {
		return nil
	}
	volume, err := p.client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil || p.Dir(volume) == "" {
		return err
	}
	// Each step ends with a write to the claim, whose event brings on the next.
	claim = claim.DeepCopy()
	if !reclass {
		return p.resize(ctx, claim, volume)
	}
	volume.Spec.VolumeAttributesClassName = &attributes
	if _, err := p.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
		return err
	}
	claim.Status.CurrentVolumeAttributesClassName = &attributes
	return p.writeStatus(ctx, claim)
}

func (p *Provisioner) resize(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) error {
	size := *claim.Spec.Resources.Requests.Storage()
	// The condition records which size is being tried, because clusters before 1.32 drop allocatedResources.
	resizing := corev1.PersistentVolumeClaimCondition{Type: corev1.PersistentVolumeClaimResizing, Message: "resizing to " + size.String()}
	if !hasCondition(claim, resizing) {
		claim.Status.AllocatedResources = corev1.ResourceList{corev1.ResourceStorage: size}
		setResizeState(claim, corev1.PersistentVolumeClaimControllerResizeInProgress, resizing)
		return p.writeStatus(ctx, claim)
	}

	class, err := p.client.StorageV1().StorageClasses().Get(ctx, storagehelpers.GetPersistentVolumeClaimClass(claim), metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := p.awaitRelease(ctx, class, HoldResizing); err != nil {
		return err
	}
	if text, limited := class.Parameters[ParamMaxSize]; limited {
		limit, err := resource.ParseQuantity(text)
		if err != nil {
			return p.refuse(ctx, claim, resizing, fmt.Sprintf("class parameter %s: %v", ParamMaxSize, err))
		}
		if size.Cmp(limit) > 0 {
			return p.refuse(ctx, claim, resizing, fmt.Sprintf("%s is above the limit of %s", &size, text))
		}
	}

	if volume.Spec.Capacity.Storage().Cmp(size) < 0 {
		volume.Spec.Capacity[corev1.ResourceStorage] = size
		if _, err := p.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	claim.Status.Capacity = volume.Spec.Capacity
	setResizeState(claim, "")
	return p.writeStatus(ctx, claim)
}

func (p *Provisioner) refuse(ctx context.Context, claim *corev1.PersistentVolumeClaim, resizing corev1.PersistentVolumeClaimCondition, why string) error {
	failure := corev1.PersistentVolumeClaimCondition{Type: corev1.PersistentVolumeClaimControllerResizeError, Message: "cannot resize: " + why}
	if hasCondition(claim, failure) {
		return nil
	}
	setResizeState(claim, corev1.PersistentVolumeClaimControllerResizeInfeasible, resizing, failure)
	if err := p.writeStatus(ctx, claim); err != nil {
		return err
	}
	_, err := p.client.CoreV1().Events(claim.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "resize-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
		},
		Type: corev1.EventTypeWarning, Reason: "VolumeResizeFailed", Message: failure.Message,
		Source: corev1.EventSource{Component: "external-resizer " + Driver},
		Count:  1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}, metav1.CreateOptions{})
	return err
}

func (p *Provisioner) writeStatus(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	_, err := p.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

func hasCondition(claim *corev1.PersistentVolumeClaim, want corev1.PersistentVolumeClaimCondition) bool {
	return slices.ContainsFunc(claim.Status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
		return c.Type == want.Type && c.Message == want.Message
	})
}

// setResizeState replaces the claim's resize status and conditions. A state of "" means that no resize is under way.
func setResizeState(claim *corev1.PersistentVolumeClaim, state corev1.ClaimResourceStatus, conditions ...corev1.PersistentVolumeClaimCondition) {
	status := &claim.Status
	status.AllocatedResourceStatuses = nil
	if state != "" {
		status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: state}
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
		return c.Type == corev1.PersistentVolumeClaimResizing || c.Type == corev1.PersistentVolumeClaimControllerResizeError
	})
	for _, condition := range conditions {
		condition.Status, condition.LastTransitionTime = corev1.ConditionTrue, metav1.Now()
		status.Conditions = append(status.Conditions, condition)
	}
}
