package harness

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"
)

// StartKubelet plays the kubelet of the named nodes, until stop is called or the cluster stops. It marks their pods
// Running and Ready once their claims are Bound, and finishes the deletion of terminating ones. It runs no container.
func (c *Cluster) StartKubelet(ctx context.Context, nodes ...string) (stop func(), err error) {
	client, err := c.relistingClient()
	if err != nil {
		return nil, err
	}
	b := c.newBackground()
	pods := coreinformers.NewPodInformer(client, metav1.NamespaceAll, 0, nil)
	err = reconcile(b, pods, func(ctx context.Context, pod *corev1.Pod) error {
		switch {
		case !slices.Contains(nodes, pod.Spec.NodeName):
			return nil
		case pod.DeletionTimestamp != nil:
			return c.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
				GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
			})
		case pod.Status.Phase == corev1.PodPending:
			return c.startPod(ctx, pod.DeepCopy())
		}
		return nil
	})
	if err == nil {
		err = b.runInformer(ctx, pods)
	}
	return b.stop, err
}

func (c *Cluster) startPod(ctx context.Context, pod *corev1.Pod) error {
	for _, volume := range pod.Spec.Volumes {
		var name string
		switch {
		case volume.PersistentVolumeClaim != nil:
			name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			name = ephemeral.VolumeClaimName(pod, &volume)
		default:
			continue
		}
		claim, err := c.Client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("claim %s is %s", name, claim.Status.Phase)
		}
	}

	now := metav1.Now()
	status := &pod.Status
	status.Phase, status.StartTime, status.Conditions, status.ContainerStatuses = corev1.PodRunning, &now, nil, nil
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, Started: ptr.To(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	_, err := c.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}
