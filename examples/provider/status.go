package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// kubeletConditions come from the lower pod. The upper pod's other conditions have writers in the upper cluster.
var kubeletConditions = []corev1.PodConditionType{
	corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady,
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// mirrored returns upper's status with what the lower kubelet has reported.
func mirrored(upper, lower *corev1.Pod) corev1.PodStatus {
	status, below := *upper.Status.DeepCopy(), lower.Status.DeepCopy()
	status.Phase, status.Reason, status.Message, status.StartTime = below.Phase, below.Reason, below.Message, below.StartTime
	status.PodIP, status.PodIPs = below.PodIP, below.PodIPs
	status.InitContainerStatuses, status.ContainerStatuses = below.InitContainerStatuses, below.ContainerStatuses
	for _, condition := range below.Conditions {
		condition.ObservedGeneration = 0
		i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type })
		switch {
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			status.Reason, status.Message = "Waiting", "in the lower cluster: "+condition.Message
		case !slices.Contains(kubeletConditions, condition.Type):
		case i < 0:
			status.Conditions = append(status.Conditions, condition)
		default:
			status.Conditions[i] = condition
		}
	}
	return status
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
