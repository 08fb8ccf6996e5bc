package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

func TestPodGetsADiskOfItsSizeAndAnswersLogsAndExec(t *testing.T) {
	harness.RequireNode(t)
	t.Parallel()
	ctx, namespace := t.Context(), lower.Namespace(t)
	program := filepath.Join(t.TempDir(), "greet")
	must(t, os.WriteFile(program, []byte("#!/bin/sh\necho hello | tee /data/greeting\ntrap exit TERM\nsleep 1d & wait\n"), 0o700))
	must(t, node.AddImage(ctx, harness.Image{Name: "localhost/greet:1", Programs: []string{program}}))

	_, err := lower.Client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("disks"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	disk := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
	_, err = lower.Client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "app"},
		Spec: corev1.PodSpec{
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: disk}},
			Containers: []corev1.Container{{
				Name: "app", Image: "localhost/greet:1", Command: []string{"greet"},
				VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
			}},
		},
	}, metav1.CreateOptions{})
	must(t, err)

	harness.Eventually(t, "the pod's greeting", func() error {
		stream, err := lower.Client.CoreV1().Pods(namespace).GetLogs("app", &corev1.PodLogOptions{}).DoRaw(ctx)
		if string(stream) != "hello\n" {
			return fmt.Errorf("its log is %q: %w\n%s", stream, err, node.Log())
		}
		return nil
	})
	if got, err := os.ReadFile(filepath.Join(storage.Disks(namespace)[0].Dir, "greeting")); string(got) != "hello\n" {
		t.Errorf("the disk has %q: %v", got, err)
	}
	if got, err := lower.Exec(ctx, namespace, "app", "tar", "--version"); !strings.Contains(got, "GNU tar") {
		t.Errorf("tar --version says %q: %v", got, err)
	}
	_, err = lower.Exec(ctx, namespace, "app", "dd", "if=/dev/zero", "of=/data/big", "bs=2M", "count=1")
	if err == nil || !strings.Contains(err.Error(), "No space left") {
		t.Errorf("writing 2Mi to a disk of 1Mi gave %v", err)
	}

	must(t, lower.Client.CoreV1().Pods(namespace).Delete(ctx, "app", metav1.DeleteOptions{}))
	must(t, lower.Client.CoreV1().PersistentVolumeClaims(namespace).Delete(ctx, "data", metav1.DeleteOptions{}))
	harness.Eventually(t, "the disk to go", func() error {
		if disks := storage.Disks(namespace); len(disks) > 0 {
			return fmt.Errorf("there is %v", disks)
		}
		return nil
	})
}

func TestNodeHasNoNetworkAndIsNobodyToTheMachine(t *testing.T) {
	harness.RequireNode(t)
	t.Parallel()
	links, err := node.Run(t.Context(), "busybox", "ip", "-oneline", "link", "show", "up")
	must(t, err)
	if strings.Count(links, "\n") != 1 || !strings.Contains(links, "LOOPBACK") {
		t.Errorf("the node's interfaces are:\n%s", links)
	}
	users, err := node.Run(t.Context(), "cat", "/proc/self/uid_map")
	must(t, err)
	if ids := strings.Fields(users); len(ids) != 3 || ids[1] == "0" {
		t.Errorf("the node's users are mapped as %q", users)
	}
}
