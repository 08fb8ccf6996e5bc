package placeholder

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Placement is syncer.Placement.
type Placement struct {
	Labels                    map[string]string
	NodeSelector              map[string]string
	Affinity                  *corev1.Affinity
	Tolerations               []corev1.Toleration
	TopologySpreadConstraints []corev1.TopologySpreadConstraint
	Requests, Limits          corev1.ResourceList
	SchedulerName             string
	PriorityClassName         string
	RuntimeClassName          *string
}

const (
	// deadlineSeconds ends the container if the syncer is down. It counts from when the pod is on a node, by which time
	// the disks exist.
	deadlineSeconds = 600
	nobodyUID       = 65534
)

// newPod describes a placeholder that passes the restricted Pod Security Standard.
func newPod(owner, image string, upper *pod, claims []*pvc, p Placement) *pod {
	placeholder := &pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: claims[0].Namespace, Name: placeholderName(owner, upper, claims),
			Labels:      labels.Merge(p.Labels, labels.Set{record.LabelPlaceholder: owner}),
			Annotations: map[string]string{record.AnnUpperPod: cache.MetaObjectToName(upper).String()},
		},
		Spec: corev1.PodSpec{
			NodeSelector: p.NodeSelector, Affinity: p.Affinity, Tolerations: p.Tolerations, TopologySpreadConstraints: p.TopologySpreadConstraints,
			SchedulerName: p.SchedulerName, PriorityClassName: p.PriorityClassName, RuntimeClassName: p.RuntimeClassName,

			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(0)),
			ActiveDeadlineSeconds:         new(int64(deadlineSeconds)),
			// It is never Ready, so a Service that selects the real pod's labels sends it nothing.
			ReadinessGates: []corev1.PodReadinessGate{{ConditionType: record.LabelPlaceholder}},
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(nobodyUID)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "placeholder", Image: image,
				Resources: corev1.ResourceRequirements{Requests: p.Requests, Limits: p.Limits},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
	for i, claim := range claims {
		placeholder.Spec.Volumes = append(placeholder.Spec.Volumes, corev1.Volume{
			Name:         fmt.Sprintf("claim-%d", i),
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
		})
	}
	return placeholder
}

// isPlaceholder tells ours from a real pod that has the label, as when a provider copies a tenant's labels down.
func isPlaceholder(p *pod) bool {
	return p.Annotations[record.AnnUpperPod] != "" && strings.HasPrefix(p.Name, "placeholder-") &&
		slices.Contains(p.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: record.LabelPlaceholder})
}
