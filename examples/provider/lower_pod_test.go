package main

import (
	"reflect"
	"regexp"
	"strings"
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

// fill sets each string at one path into v, in turn, to "name", with all that leads there, and calls visit with that path.
func fill(v reflect.Value, path string, visit func(path string)) {
	defer v.SetZero()
	switch v.Kind() {
	case reflect.String:
		v.SetString("name")
		visit(path)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), path, visit)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), path, visit)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, path+"."+field.Name, visit)
			}
		}
	}
}

// This fails once a later Kubernetes gives pods another way to name one.
func TestEveryFieldThatNamesASecretOrConfigMapIsKnown(t *testing.T) {
	names := regexp.MustCompile(`(Secret|ConfigMap)\w*\.(LocalObjectReference\.)?Name$|SecretName$`)
	var spec corev1.PodSpec
	var count int
	fill(reflect.ValueOf(&spec).Elem(), "", func(path string) {
		want := names.MatchString(path) && !strings.HasPrefix(path, ".EphemeralContainers") // Those do not go down.
		refs := referencesIn(&spec)
		if (len(refs) == 1) != want || want && !strings.Contains(path, refs[0].kind) {
			t.Errorf("%s gives the references %v", path, refs)
		}
		count += len(refs)
	})
	check(t, equal(count, 22))
}

func TestOnlyPodsThatRunHereNeedCopies(t *testing.T) {
	s := settings{node: virtualNode}
	for how, edit := range map[string]func(*corev1.Pod){
		"runs":         func(*corev1.Pod) {},
		"is elsewhere": func(pod *corev1.Pod) { pod.Spec.NodeName = "other" },
		"is refused":   func(pod *corev1.Pod) { pod.Namespace = "kube-system" },
		"has finished": func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded },
	} {
		pod := newPod("team", "app", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "key"}})
		pod.Spec.NodeName = virtualNode
		edit(pod)
		if needs := s.needsOf(pod); (len(needs) == 1) != (how == "runs") {
			t.Errorf("a pod that %s needs %v", how, needs)
		}
	}
}
