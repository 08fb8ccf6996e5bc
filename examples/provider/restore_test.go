package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

func TestProviderStartsAfreshAfterAnEtcdRestore(t *testing.T) {
	p := startProvider(t)
	snapshot := need(upper.SnapshotEtcd(t.Context()))(t)
	undone := podWithClaim(t, upper.Namespace(t), "tandem")
	awaitPod(t, undone.Namespace, undone.Name, corev1.PodRunning, "")

	check(t, upper.RestoreEtcd(t.Context(), snapshot))
	restored := time.Now()
	// The revision can catch up before the first check, and a new claim would then hide the one that was undone.
	harness.Eventually(t, "a fresh start", func() error {
		if !strings.Contains(p.Output(), "Starting afresh") {
			return errors.New("the provider has not said so")
		}
		return nil
	})
	pod := podWithClaim(t, upper.Namespace(t), "tandem")
	awaitPod(t, pod.Namespace, pod.Name, corev1.PodRunning, "")
	if took := time.Since(restored); took > time.Minute {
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
