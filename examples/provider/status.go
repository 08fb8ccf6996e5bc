package main

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	reasonLowerPodGone  = "LowerPodGone"
	messageLowerPodGone = "The lower pod was deleted."
)

// kubeletConditions come from the lower pod. The upper pod's other conditions have writers in the upper cluster too.
var kubeletConditions = []corev1.PodConditionType{
	corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady,
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func hasCondition(status corev1.PodStatus, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

func setCondition(status *corev1.PodStatus, condition corev1.PodCondition) {
	condition.ObservedGeneration = 0 // It would be the lower pod's.
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type }); i >= 0 {
		status.Conditions[i] = condition
	} else {
		status.Conditions = append(status.Conditions, condition)
	}
}

// mirrored returns upper's status with what the lower cluster has reported.
func mirrored(upper, lower *corev1.Pod) corev1.PodStatus {
	status, below := *upper.Status.DeepCopy(), *lower.Status.DeepCopy()
	status.Phase, status.Reason, status.Message, status.StartTime = below.Phase, below.Reason, below.Message, below.StartTime
	status.PodIP, status.PodIPs = below.PodIP, below.PodIPs
	status.InitContainerStatuses, status.ContainerStatuses = below.InitContainerStatuses, below.ContainerStatuses
	for _, condition := range below.Conditions {
		switch {
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			status.Reason, status.Message = "Waiting", "in the lower cluster: "+condition.Message
		case condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue,
			slices.Contains(kubeletConditions, condition.Type):
			setCondition(&status, condition)
		}
	}

	evicted := hasCondition(below, corev1.DisruptionTarget)
	deletedBelow := lower.DeletionTimestamp != nil && upper.DeletionTimestamp == nil
	if deletedBelow {
		markDisrupted(&status)
	}
	// A container may exit 0 on SIGTERM with its work half done. A Job must not count that as a completion.
	if finished(lower) && (evicted || deletedBelow) {
		status.Phase = corev1.PodFailed
		status.Reason, status.Message = cmp.Or(status.Reason, reasonLowerPodGone), cmp.Or(status.Message, messageLowerPodGone)
	}
	return status
}

// lost returns upper's status if its lower pod has gone before we saw how it ended.
func lost(upper *corev1.Pod) corev1.PodStatus {
	status := failed(upper, reasonLowerPodGone, messageLowerPodGone)
	if upper.DeletionTimestamp == nil {
		markDisrupted(&status)
	}
	return status
}

// markDisrupted tells a Job's failure policy that the pod's end is no fault of its own.
func markDisrupted(status *corev1.PodStatus) {
	if !hasCondition(*status, corev1.DisruptionTarget) {
		setCondition(status, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
			Reason: reasonLowerPodGone, Message: messageLowerPodGone,
		})
	}
}

// failed returns upper's status once nothing runs for it, or ever will.
func failed(upper *corev1.Pod, reason, message string) corev1.PodStatus {
	status := *upper.Status.DeepCopy()
	status.Phase, status.Reason, status.Message = corev1.PodFailed, reason, message
	for i := range status.Conditions {
		if c := &status.Conditions[i]; c.Type == corev1.PodReady || c.Type == corev1.ContainersReady {
			c.Status, c.Reason, c.LastTransitionTime = corev1.ConditionFalse, reason, metav1.Now()
		}
	}
	for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range containers {
			if c := &containers[i]; c.State.Terminated == nil {
				c.Ready, c.Started = false, ptr.To(false)
				c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: reason}}
			}
		}
	}
	return status
}
