package main

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// A stock API server drops these fields unless their feature gates are on, so this test uses none.
func TestCertificatesAndSchedulingGroupsDoNotGoDown(t *testing.T) {
	pod := newPod("team", "app", corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{{PodCertificate: &corev1.PodCertificateProjection{SignerName: "example.com/signer"}}},
	}}, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v0", MountPath: "/identity"}, {Name: "v1", MountPath: "/scratch"}}
	pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("gang")}

	spec := settings{node: virtualNode}.lowerPod(pod, pod.DeepCopy()).Spec
	if mounts := spec.Containers[0].VolumeMounts; len(spec.Volumes) != 1 || spec.Volumes[0].Name != "v1" || len(mounts) != 1 || mounts[0].Name != "v1" {
		t.Errorf("the lower pod has the volumes %v and the mounts %v, want only v1", spec.Volumes, mounts)
	}
	if spec.SchedulingGroup != nil {
		t.Errorf("the lower pod is in the group %v", spec.SchedulingGroup)
	}
}
