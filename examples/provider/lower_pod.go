package main

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// The marks on a lower pod.
const (
	labelNode          = "provider.tandem.internal/node"
	labelUpperUID      = "provider.tandem.internal/upper-uid"
	annotationUpperPod = "provider.tandem.internal/upper-pod"
	annotationSent     = "provider.tandem.internal/sent"
)

func madeFor(lower, upper *corev1.Pod) bool { return lower.Labels[labelUpperUID] == string(upper.UID) }

func upperNameOf(lower *corev1.Pod) cache.ObjectName {
	namespace, name, _ := strings.Cut(lower.Annotations[annotationUpperPod], "/")
	return cache.NewObjectName(namespace, name)
}

// lowerName keeps apart the pods of different upper namespaces that share a lower one.
func (s settings) lowerName(upper *corev1.Pod) string {
	if s.lowerNamespace == "" {
		return upper.Name
	}
	return s.ownName(cache.MetaObjectToName(upper))
}

func shorten(name string, length int) string {
	return strings.TrimRight(name[:min(len(name), length)], "-.")
}

// lowerPod finishes the copy that PreparePod made: it adds our marks, drops what holds only in the upper cluster,
// and names the copies of Secrets and ConfigMaps.
func (s settings) lowerPod(upper, prepared *corev1.Pod) *corev1.Pod {
	lower := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: prepared.Namespace, Name: s.lowerName(upper), Labels: prepared.Labels, Annotations: prepared.Annotations,
		},
		Spec: prepared.Spec,
	}
	metav1.SetMetaDataLabel(&lower.ObjectMeta, labelNode, s.node)
	metav1.SetMetaDataLabel(&lower.ObjectMeta, labelUpperUID, string(upper.UID))
	metav1.SetMetaDataAnnotation(&lower.ObjectMeta, annotationUpperPod, cache.MetaObjectToName(upper).String())
	metav1.SetMetaDataAnnotation(&lower.ObjectMeta, annotationSent, editableSpec(upper))

	spec := &lower.Spec
	if spec.Hostname == "" && lower.Name != upper.Name && !strings.Contains(upper.Name, ".") {
		spec.Hostname = shorten(upper.Name, 63)
	}
	// These chose the virtual node.
	spec.SchedulerName, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints = "", nil, nil, nil
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = "", nil, nil
	spec.NodeSelector = s.lowerSelector(upper)
	// Admission sets the first, a new pod cannot have the second, and nobody below would answer the others.
	spec.Overhead, spec.EphemeralContainers, spec.ReadinessGates, spec.EvictionResponders = nil, nil, nil, nil
	dropUpperObjects(spec)
	dropCredentials(spec)
	for _, ref := range referencesIn(spec) {
		*ref.name = s.ownName(cache.NewObjectName(upper.Namespace, *ref.name))
	}
	return lower
}

// lowerSelector gives a pod that chose the virtual node by OS or architecture a lower node of the same.
func (s settings) lowerSelector(upper *corev1.Pod) map[string]string {
	asked := slices.Collect(maps.Keys(upper.Spec.NodeSelector))
	if a := upper.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, requirement := range term.MatchExpressions {
				asked = append(asked, requirement.Key)
			}
		}
	}
	selector := s.platform()
	maps.DeleteFunc(selector, func(key, _ string) bool { return !slices.Contains(asked, key) })
	return selector
}

// dropUpperObjects drops the names of upper objects, which below would be missing or a stranger's.
func dropUpperObjects(spec *corev1.PodSpec) {
	spec.SchedulingGroup, spec.ResourceClaims = nil, nil
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Resources.Claims = nil
		}
	}
}

// dropCredentials keeps an upper pod from getting a token or a certificate of the lower cluster.
func dropCredentials(spec *corev1.PodSpec) {
	spec.ServiceAccountName, spec.DeprecatedServiceAccount, spec.AutomountServiceAccountToken = "", "", ptr.To(false)
	dropped := map[string]bool{}
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		if v.Projected == nil || !slices.ContainsFunc(v.Projected.Sources, isCredential) {
			return false
		}
		v.Projected.Sources = slices.DeleteFunc(v.Projected.Sources, isCredential)
		// The rest of the volume that admission adds for the upper API server is of no use without its token.
		dropped[v.Name] = len(v.Projected.Sources) == 0 || strings.HasPrefix(v.Name, "kube-api-access-")
		return dropped[v.Name]
	})
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].VolumeMounts = slices.DeleteFunc(containers[i].VolumeMounts, func(m corev1.VolumeMount) bool { return dropped[m.Name] })
		}
	}
}

func isCredential(source corev1.VolumeProjection) bool {
	return source.ServiceAccountToken != nil || source.PodCertificate != nil
}

// editableSpec returns the images and the deadline, as a strategic merge patch of a pod's spec.
func editableSpec(pod *corev1.Pod) string {
	images := func(containers []corev1.Container) (list []corev1.Container) {
		for _, c := range containers {
			list = append(list, corev1.Container{Name: c.Name, Image: c.Image})
		}
		return list
	}
	return toJSON(corev1.PodSpec{
		InitContainers: images(pod.Spec.InitContainers), Containers: images(pod.Spec.Containers),
		ActiveDeadlineSeconds: pod.Spec.ActiveDeadlineSeconds,
	})
}

func toJSON[T string | corev1.PodSpec](value T) string {
	data, _ := json.Marshal(value) // Neither type can fail.
	return string(data)
}
