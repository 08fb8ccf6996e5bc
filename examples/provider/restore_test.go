package main

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestProviderStartsAfreshAfterAnEtcdRestore(t *testing.T) {
	p := startProvider(t)
	snapshot := need(upper.SnapshotEtcd(t.Context()))(t)
	undone := podWithClaim(t, upper.Namespace(t), "tandem")
	awaitPod(t, undone.Namespace, undone.Name, corev1.PodRunning, "")

	check(t, upper.RestoreEtcd(t.Context(), snapshot))
	restored := time.Now()
	pod := podWithClaim(t, upper.Namespace(t), "tandem")
	awaitPod(t, pod.Namespace, pod.Name, corev1.PodRunning, "")
	if took := time.Since(restored); took > time.Minute || !strings.Contains(p.Output(), "Starting afresh") {
		t.Errorf("the pod ran after %s, want a fresh start within a minute", took)
	}
	// An API server that is starting denies everything until it has read its roles.
	*p.excused = max(0, strings.Index(p.Output(), "Starting afresh"))
	if disks := provisioner.Disks(undone.Namespace); len(disks) != 1 {
		t.Errorf("the claim that the restore undid has disks %v, want its one disk kept", disks)
	}
	check(t, upper.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	awaitGone(t, upper, pod)
	p.stop(t)
}
