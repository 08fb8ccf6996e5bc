package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// command cannot exist in any image, since the container runtime makes /dev/null a device. The admission policy in
// deploy/lower.yaml admits no other.
const command = "/dev/null/placeholder"

// newPlaceholder makes a pod of a shape harmless, and gives it the lower claims. It passes restricted Pod Security.
func newPlaceholder(owner string, upper types.UID, g Group, claims []plan.Standing, shape *pod) *pod {
	p := &pod{Spec: shape.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: claims[0].Lower.Namespace, Name: placeholderName(owner, upper, g, claims),
		// A service mesh would add containers that can run, for which the admission policy refuses the pod.
		Labels:      labels.Merge(shape.Labels, labels.Set{record.LabelPlaceholder: owner, "sidecar.istio.io/inject": "false"}),
		Annotations: map[string]string{record.AnnUpperCluster: string(upper), "linkerd.io/inject": "disabled"},
	}}
	if g.pod != nil {
		p.Annotations[record.AnnUpperPod] = g.key()
	} else {
		p.Annotations[record.AnnUpperVolume] = g.key()
	}
	spec := &p.Spec
	spec.AutomountServiceAccountToken, spec.EnableServiceLinks = new(false), new(false)
	spec.RestartPolicy, spec.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(int64(0))
	// It is never Ready, so a Service that selects the real pod's labels sends it nothing.
	spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: record.LabelPlaceholder}}
	spec.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Command = []string{command}
			containers[i].SecurityContext = &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			}
		}
	}
	for i, claim := range namedClaims(claims) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{
			Name:         fmt.Sprintf("claim-%d", i),
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
		})
	}
	return p
}

// namedClaims returns the lower claims that a placeholder names.
func namedClaims(claims []plan.Standing) (named []*pvc) {
	add := func(claim *pvc) {
		if !slices.ContainsFunc(named, func(other *pvc) bool { return other.Name == claim.Name }) {
			named = append(named, claim)
		}
	}
	for _, s := range claims {
		if !s.FreeVolumeFits && !s.OnlySourceAwaitsPod {
			add(s.Lower)
		}
		if s.SourceClaim != nil && s.SourceClaim.Spec.VolumeName == "" { // No pod has used it yet, so its own disk comes first.
			add(s.SourceClaim)
		}
	}
	return named
}

// placeholderName changes with the pod and its lower claims, so that each attempt has a placeholder of its own.
func placeholderName(owner string, upper types.UID, g Group, claims []plan.Standing) string {
	stem, attempt := claims[0].Lower.Name, []string{string(upper), g.key()}
	if g.pod != nil {
		stem, attempt = g.pod.Name, append(attempt, string(g.pod.UID))
	}
	for _, s := range claims {
		attempt = append(attempt, fmt.Sprint(s.Lower.Name, "/", s.Lower.UID, "/", s.FreeVolumeFits))
	}
	return record.PlaceholderName(owner, stem, attempt...)
}

// groupKeyOf returns the key of the group that a placeholder was made for.
func groupKeyOf(p *pod) string {
	return cmp.Or(p.Annotations[record.AnnUpperPod], p.Annotations[record.AnnUpperVolume])
}

// ofAnotherCluster reports whether a placeholder names another upper cluster. During a move two syncers have one owner, and
// would delete each other's for ever. Those of earlier releases name none.
func ofAnotherCluster(p *pod, upper types.UID) bool {
	named := p.Annotations[record.AnnUpperCluster]
	return named != "" && named != string(upper)
}

// isPlaceholder tells ours from a real pod that has the label, as when a provider copies a tenant's labels down.
func isPlaceholder(p *pod) bool {
	return groupKeyOf(p) != "" && strings.HasPrefix(p.Name, "placeholder-") &&
		slices.Contains(p.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: record.LabelPlaceholder})
}
