package syncertest

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/internal/fakecluster"
)

// watchPods calls step for every pod after each change to a pod, a PVC, a class or a node, until ctx ends. A step needs no retry:
// it fails only if one of those objects is missing or has just changed, and the next change starts another round.
func watchPods(ctx context.Context, cluster *fakecluster.Cluster, step func(context.Context, kubernetes.Interface, *corev1.Pod) error) {
	client, changed := cluster.Client("node"), make(chan struct{}, 1)
	cluster.Observe(func(change fakecluster.Change) {
		switch change.Resource {
		case fakecluster.Pods, fakecluster.Claims, fakecluster.Classes, fakecluster.Nodes:
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	})
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			pods, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
			if err != nil { // ctx has ended.
				return
			}
			for _, pod := range pods.Items {
				if err := step(ctx, client, &pod); err != nil {
					klog.FromContext(ctx).V(4).Info("The pod waits", "pod", klog.KObj(&pod), "reason", err)
				}
			}
		}
	}()
}

// scheduler puts a pod on the first of its nodes that the pod's selector and required node affinity match.
type scheduler struct{ nodes []string }

func (s scheduler) choose(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (string, error) {
	for _, name := range s.nodes {
		if node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err == nil {
			if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); matches { // A malformed rule matches nothing.
				return name, nil
			}
		}
	}
	return "", errors.New("no node matches its node selector and affinity")
}

func (s scheduler) schedule(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	node, err := s.choose(ctx, client, pod)
	if err != nil {
		return err
	}
	claims := client.CoreV1().PersistentVolumeClaims(pod.Namespace)
	var unbound []*corev1.PersistentVolumeClaim
	for _, name := range claimNames(pod) {
		claim, err := claims.Get(ctx, name, metav1.GetOptions{})
		if err != nil || claim.DeletionTimestamp != nil {
			return err
		}
		if claim.Status.Phase == corev1.ClaimBound {
			continue
		}
		// As in Kubernetes, no node is chosen while a PVC that binds by itself is Pending.
		if waits, err := waitsForNode(ctx, client, claim); !waits {
			return err
		}
		unbound = append(unbound, claim)
	}
	if len(unbound) == 0 {
		pod.Spec.NodeName = node
		_, err := client.CoreV1().Pods(pod.Namespace).Update(ctx, pod, metav1.UpdateOptions{})
		return err
	}
	for _, claim := range unbound {
		if !metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnSelectedNode) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnSelectedNode, node)
			if _, err := claims.Update(ctx, claim, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func waitsForNode(ctx context.Context, client kubernetes.Interface, claim *corev1.PersistentVolumeClaim) (bool, error) {
	name := volumehelpers.GetPersistentVolumeClaimClass(claim)
	if name == "" || claim.Spec.VolumeName != "" {
		return false, nil
	}
	class, err := client.StorageV1().StorageClasses().Get(ctx, name, metav1.GetOptions{})
	return err == nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer, err
}

func claimNames(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			names = append(names, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return names
}

// playKubelet starts a pod once its PVCs are Bound, and ends one that is deleted.
func playKubelet(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	pods := client.CoreV1().Pods(pod.Namespace)
	switch {
	case pod.Spec.NodeName == "":
		return nil
	case pod.DeletionTimestamp != nil:
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case pod.Status.Phase != corev1.PodPending:
		return nil
	}
	for _, name := range claimNames(pod) {
		claim, err := client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil || claim.Status.Phase != corev1.ClaimBound {
			return err
		}
	}
	pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.Now())
	if len(pod.Spec.ReadinessGates) == 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}
