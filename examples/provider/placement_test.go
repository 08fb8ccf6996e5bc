package main

import (
	"errors"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

func TestDiskIsMadeWhereThePodCanRunAndCapacityIsPublished(t *testing.T) {
	ctx, all := t.Context(), metav1.ListOptions{}
	check(t, upper.Apply(ctx, "../../deploy/upper-capacity.yaml"))
	check(t, lower.Apply(ctx, "../../deploy/lower-capacity.yaml"))
	namespace := upper.Namespace(t)
	class := need(lower.Client.StorageV1().StorageClasses().Get(ctx, "disks", metav1.GetOptions{}))(t)
	class.ObjectMeta, class.Parameters = metav1.ObjectMeta{Name: namespace}, map[string]string{harness.ParamHold: harness.HoldProvisioning}
	need(lower.Client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}))(t)
	p := startProvider(t, "--class", "tandem="+class.Name, "--publish-capacity", "--placeholder-image=pause", "--arch=s390x")
	harness.Eventually(t, "the class's capacity", func() error {
		return equal(len(need(upper.Client.StorageV1().CSIStorageCapacities("tandem").List(ctx, all))(t).Items), 1)
	})

	cpu := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	pod := newPod(namespace, "db", corev1.VolumeSource{
		Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claimSpec("tandem")}},
	})
	pod.Spec.NodeSelector = map[string]string{corev1.LabelArchStable: "s390x"}
	pod.Spec.Containers = []corev1.Container{
		{Name: "main", Image: "app:1", Resources: corev1.ResourceRequirements{Requests: cpu("2")}},
		{Name: "helper", Image: "app:1", Resources: corev1.ResourceRequirements{Limits: cpu("1")}},
	}
	pod = create(t, upper, pod)
	harness.Eventually(t, "the disk to be under way", func() error { return equal(provisioner.Held(class.Name), 1) })
	placeholder := need(lower.Client.CoreV1().Pods(namespace).List(ctx, all))(t).Items[0].Spec
	check(t, errors.Join(
		equal(placeholder.Containers[0].Image, "pause"),
		equal(placeholder.Containers[0].Resources.Requests.Cpu().String(), "2"),
		equal(placeholder.Containers[1].Resources.Requests.Cpu().String(), "1"),
		equal(placeholder.NodeSelector[corev1.LabelArchStable], "s390x"),
		equal(awaitPod(t, namespace, "db", corev1.PodPending, "").Spec.NodeName, "")))

	provisioner.Release(class.Name)
	fileOn(t, namespace, "db")
	harness.Eventually(t, "the placeholder to go", func() error {
		return equal(len(need(lower.Client.CoreV1().Pods(namespace).List(ctx, all))(t).Items), 1)
	})
	check(t, upper.Client.CoreV1().Pods(namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
	harness.Eventually(t, "the pod and its storage to go", func() error {
		return equal(len(leftIn(t, upper, namespace))+len(leftIn(t, lower, namespace)), 0)
	})
	p.stop(t)
}

func TestCloneIsFilledWithNoFlagByAPlaceholderWithTheLowerPodsRules(t *testing.T) {
	ctx, namespace := t.Context(), upper.Namespace(t)
	p := startProvider(t)
	source := podWithClaim(t, namespace, "tandem")
	check(t, os.WriteFile(fileOn(t, namespace, source.Name), []byte("rows"), 0o600))

	placeholders := need(lower.Client.CoreV1().Pods(namespace).Watch(ctx, metav1.ListOptions{
		LabelSelector: "tandem.internal/placeholder", ResourceVersion: "0",
	}))(t)
	defer placeholders.Stop()
	clone := claimSpec("tandem")
	clone.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "data"}
	pod := newPod(namespace, "copy", corev1.VolumeSource{
		Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: clone}},
	})
	create(t, upper, pod)
	check(t, equal(string(need(os.ReadFile(fileOn(t, namespace, pod.Name)))(t)), "rows"))
	placeholder := (<-placeholders.ResultChan()).Object.(*corev1.Pod)
	check(t, equal(slices.Contains(placeholder.Spec.Tolerations, pod.Spec.Tolerations[0]), false))

	check(t, upper.Client.CoreV1().Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{}))
	harness.Eventually(t, "the pods and their storage to go", func() error {
		return equal(len(leftIn(t, upper, namespace))+len(leftIn(t, lower, namespace)), 0)
	})
	p.stop(t)
}
