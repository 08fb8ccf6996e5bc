package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/tandem/tandem/test/harness"
)

// fileOn returns the path of a file on the disk that an upper pod's lower pod would mount, once the pod is Running.
func fileOn(t *testing.T, namespace, name string) string {
	t.Helper()
	pod := lowerPodFor(t, awaitPod(t, namespace, name, corev1.PodRunning, ""))
	check(t, equal(pod.Spec.NodeName, lowerNode))
	core := lower.Client.CoreV1()
	claim := need(core.PersistentVolumeClaims(pod.Namespace).Get(t.Context(), pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName, metav1.GetOptions{}))(t)
	dir := provisioner.Dir(need(core.PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{}))(t))
	if dir == "" {
		t.Fatalf("volume %s is not the provisioner's", claim.Spec.VolumeName)
	}
	return filepath.Join(dir, "file")
}

// leftIn lists the pods, claims and volumes that a cluster has for a namespace.
func leftIn(t *testing.T, c *harness.Cluster, namespace string) (left []string) {
	t.Helper()
	core, all := c.Client.CoreV1(), metav1.ListOptions{}
	for _, pod := range need(core.Pods(namespace).List(t.Context(), all))(t).Items {
		left = append(left, "pod "+pod.Name)
	}
	for _, claim := range need(core.PersistentVolumeClaims(namespace).List(t.Context(), all))(t).Items {
		left = append(left, "claim "+claim.Name)
	}
	for _, volume := range need(core.PersistentVolumes().List(t.Context(), all))(t).Items {
		if ref := volume.Spec.ClaimRef; ref == nil || ref.Namespace == namespace {
			left = append(left, "volume "+volume.Name)
		}
	}
	return left
}

func TestStatefulSetKeepsItsDisksUntilItsNamespaceGoes(t *testing.T) {
	t.Log("The lower cluster has no kubelet: the test plays that part for pod status.")
	ctx := t.Context()
	namespace, neighbour, shared := upper.Namespace(t), upper.Namespace(t), lower.Namespace(t)
	pods, claims := upper.Client.CoreV1().Pods(namespace), upper.Client.CoreV1().PersistentVolumeClaims(namespace)
	sets := upper.Client.AppsV1().StatefulSets(namespace)
	class := need(lower.Client.StorageV1().StorageClasses().Get(ctx, "disks", metav1.GetOptions{}))(t)
	class.ObjectMeta, class.Parameters = metav1.ObjectMeta{Name: shared}, map[string]string{harness.ParamHold: harness.HoldProvisioning}
	need(lower.Client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}))(t)
	flags := []string{"--lower-namespace", shared, "--class", "tandem=" + class.Name}
	p := startProvider(t, flags...)

	scale := func(replicas int) {
		t.Helper()
		need(sets.Patch(ctx, "db", types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{}))(t)
	}
	replicas := []string{"db-0", "db-1", "db-2"}
	checkData := func() {
		t.Helper()
		for _, name := range replicas {
			check(t, equal(string(need(os.ReadFile(fileOn(t, namespace, name)))(t)), name))
		}
		check(t, equal(provisioner.Made(shared), 3))
	}

	t.Log("Three replicas get three disks, though the provider is killed halfway.")
	var set appsv1.StatefulSet
	check(t, yaml.UnmarshalStrict(need(os.ReadFile("statefulset.yaml"))(t), &set))
	need(sets.Create(ctx, &set, metav1.CreateOptions{}))(t)
	harness.Eventually(t, "the first disk to be under way", func() error { return equal(provisioner.Held(class.Name), 1) })
	p.Kill()
	check(t, equal(provisioner.Made(shared), 0))
	provisioner.Release(class.Name)
	harness.Eventually(t, "the disk to be made with nobody watching", func() error { return equal(provisioner.Made(shared), 1) })
	p = startProvider(t, flags...)
	for _, name := range replicas {
		check(t, os.WriteFile(fileOn(t, namespace, name), []byte(name), 0o600))
	}
	checkData()

	t.Log("A deleted pod comes back to the same disk.")
	old := awaitPod(t, namespace, "db-1", corev1.PodRunning, "")
	// Were the provider to sit out this grace period, the wait would fail.
	check(t, pods.Delete(ctx, "db-1", *metav1.NewDeleteOptions(3600)))
	awaitGone(t, upper, old)
	check(t, equal(len(lowerPodsFor(t, old)), 0))
	checkData()

	t.Log("So does one that was replaced while the provider was down.")
	first := lowerPodFor(t, awaitPod(t, namespace, "db-0", corev1.PodRunning, ""))
	bystander := lowerPodFor(t, awaitPod(t, namespace, "db-2", corev1.PodRunning, ""))
	p.Kill()
	old = awaitPod(t, namespace, "db-0", corev1.PodRunning, "")
	check(t, pods.Delete(ctx, "db-0", *metav1.NewDeleteOptions(0)))
	awaitPod(t, namespace, "db-0", corev1.PodPending, "")
	p = startProvider(t, flags...)
	checkData()
	check(t, equal(len(lowerPodsFor(t, old)), 0))
	if lowerPodFor(t, awaitPod(t, namespace, "db-2", corev1.PodRunning, "")).UID != bystander.UID {
		t.Error("the restart replaced a running lower pod")
	}

	t.Log("Scaling down and up keeps the data.")
	old = awaitPod(t, namespace, "db-1", corev1.PodRunning, "")
	scale(1)
	awaitGone(t, upper, old)
	check(t, equal(len(need(lower.Client.CoreV1().Pods(shared).List(ctx, metav1.ListOptions{}))(t).Items), 1))
	scale(3)
	checkData()

	t.Log("A claim is resized.")
	need(claims.Patch(ctx, "data-db-0", types.MergePatchType, []byte(`{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`), metav1.PatchOptions{}))(t)
	harness.Eventually(t, "the new capacity", func() error {
		return equal(need(claims.Get(ctx, "data-db-0", metav1.GetOptions{}))(t).Status.Capacity.Storage().String(), "2Gi")
	})
	below := need(lower.Client.CoreV1().PersistentVolumeClaims(shared).Get(ctx, first.Spec.Volumes[0].PersistentVolumeClaim.ClaimName, metav1.GetOptions{}))(t)
	check(t, equal(below.Status.Capacity.Storage().String(), "2Gi"))

	t.Log("A generic ephemeral volume gets one lower claim, which goes with its pod. The pod has a replica's name.")
	before := leftIn(t, lower, shared)
	scratch := create(t, upper, newPod(neighbour, "db-0", corev1.VolumeSource{
		Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claimSpec("tandem")}},
	}))
	if _, err := os.Stat(fileOn(t, neighbour, "db-0")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("its disk is not empty: %v", err)
	}
	check(t, equal(len(need(lower.Client.CoreV1().PersistentVolumeClaims(shared).List(ctx, metav1.ListOptions{}))(t).Items), 4))
	check(t, upper.Client.CoreV1().Pods(neighbour).Delete(ctx, scratch.Name, metav1.DeleteOptions{}))
	harness.Eventually(t, "the pod and its storage to go", func() error {
		return errors.Join(
			equal(strings.Join(leftIn(t, lower, shared), ", "), strings.Join(before, ", ")),
			equal(strings.Join(leftIn(t, upper, neighbour), ", "), ""))
	})

	t.Log("Health and metrics are served.")
	need(p.get("/healthz"))(t)
	bound := need(p.metric("tandem_syncer_bound_claims"))(t)

	t.Log("Deleting the namespace leaves nothing in either cluster.")
	check(t, upper.Client.CoreV1().Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{}))
	harness.Eventually(t, "everything to go", func() error {
		_, upperErr := upper.Client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
		return errors.Join(
			equal(strings.Join(append(leftIn(t, upper, namespace), leftIn(t, lower, shared)...), ", "), ""),
			equal(len(provisioner.Disks(shared)), 0),
			equal(need(p.metric("tandem_syncer_bound_claims"))(t), bound-3),
			equal(apierrors.IsNotFound(upperErr), true))
	})
	if _, err := lower.Client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the lower cluster has a namespace of the upper name: %v", err)
	}
	p.stop(t)
}
