package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// A shape is a pod with nothing but what admission and the scheduler go by.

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

// bareImage is for a placeholder that stands for no pod. It has a tag, which image rules ask for.
const bareImage = "registry.k8s.io/pause:3.10"

func (c *Controller) shapeFor(ctx context.Context, g Group, claims []plan.Standing) (*pod, error) {
	if g.pod == nil {
		return c.bareShape(claims[0]), c.confirmNoPod(ctx, claims[0])
	}
	upper := g.pod.DeepCopy()
	shape := &pod{ObjectMeta: metav1.ObjectMeta{Labels: upper.Labels}, Spec: corev1.PodSpec{
		InitContainers: c.shapesOf(upper.Spec.InitContainers), Containers: c.shapesOf(upper.Spec.Containers),
		ImagePullSecrets: upper.Spec.ImagePullSecrets, Resources: upper.Spec.Resources, Tolerations: upper.Spec.Tolerations,
		NodeSelector: upper.Spec.NodeSelector, Affinity: upper.Spec.Affinity,
		TopologySpreadConstraints: upper.Spec.TopologySpreadConstraints,
	}}
	if c.Place == nil {
		dropMatchLabelKeys(&shape.Spec)
		return shape, c.dropVirtualRules(ctx, &shape.Spec)
	}
	p, err := engine.CallHook(ctx,
		"PlaceholderOptions.Place", func(ctx context.Context) (Placement, error) { return c.Place(ctx, g.pod.DeepCopy()) })
	spec := &shape.Spec
	shape.Labels, spec.NodeSelector, spec.Affinity, spec.Tolerations = p.Labels, p.NodeSelector, p.Affinity, p.Tolerations
	spec.TopologySpreadConstraints, spec.SchedulerName = p.TopologySpreadConstraints, p.SchedulerName
	spec.PriorityClassName, spec.RuntimeClassName = p.PriorityClassName, p.RuntimeClassName
	if (p.Requests != nil || p.Limits != nil) && len(spec.Containers) > 0 {
		spec.InitContainers, spec.Containers, spec.Resources = nil, spec.Containers[:1], nil
		spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: p.Requests, Limits: p.Limits}
	}
	return shape, err
}

// dropMatchLabelKeys takes out keys that the upper API server has merged into their selectors. The lower one would merge them
// again, and refuse the pod for having them twice.
func dropMatchLabelKeys(spec *corev1.PodSpec) {
	drop := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			required[i].MatchLabelKeys = nil
		}
		for i := range preferred {
			preferred[i].PodAffinityTerm.MatchLabelKeys = nil
		}
	}
	for i := range spec.TopologySpreadConstraints {
		spec.TopologySpreadConstraints[i].MatchLabelKeys = nil
	}
	if a := spec.Affinity; a != nil && a.PodAffinity != nil {
		drop(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		drop(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
			a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
}

// shapesOf keeps the containers apart, because a limit range judges each by itself.
func (c *Controller) shapesOf(containers []corev1.Container) (shapes []corev1.Container) {
	for _, container := range containers {
		shapes = append(shapes, corev1.Container{
			Name: container.Name, Image: cmp.Or(c.Image, container.Image), ImagePullPolicy: container.ImagePullPolicy,
			Resources:     corev1.ResourceRequirements{Requests: container.Resources.Requests, Limits: container.Resources.Limits},
			RestartPolicy: container.RestartPolicy, // It makes an init container's requests count as a sidecar's.
		})
	}
	return shapes
}

// bareShape has requests because a quota refuses a pod without any. A clone is made within reach of its source.
func (c *Controller) bareShape(s plan.Standing) *pod {
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	shape := &pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "placeholder", Image: cmp.Or(c.Image, bareImage), Resources: corev1.ResourceRequirements{Requests: small, Limits: small},
	}}}}
	if source := s.SourceAffinity; source != nil {
		withinReach := &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: source.Required}
		shape.Spec.Affinity = &corev1.Affinity{NodeAffinity: withinReach}
		shape.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	}
	return shape
}

// confirmNoPod asks the API server. The informer may have yet to show the pod for which the claim's node was selected, and a
// bare placeholder could have the disk made where that pod cannot run.
func (c *Controller) confirmNoPod(ctx context.Context, s plan.Standing) error {
	if s.Claim == nil {
		return nil
	}
	pods, err := cluster.List[*pod](ctx, c.upper, pendingPods, c.upper.Client.CoreV1().Pods(s.Claim.Namespace).List)
	for _, p := range record.Sorted(pods) {
		if c.waits(p) && slices.Contains(claimsOf(p), cache.MetaObjectToName(s.Claim)) {
			return fmt.Errorf("the informer has not shown pod %s yet", keyOf(p))
		}
	}
	return err
}

// dropVirtualRules takes out the rules that speak only of the virtual node: of its name, or of a label that no lower node has.
func (c *Controller) dropVirtualRules(ctx context.Context, spec *corev1.PodSpec) (err error) {
	answers := map[string]bool{corev1.LabelHostname: false}
	lacksKey := func(key string) bool {
		if _, asked := answers[key]; !asked {
			has, failed := c.lowerNodesHave(ctx, key)
			answers[key], err = has, errors.Join(err, failed)
		}
		return !answers[key]
	}
	// Between pods, the hostname stands for whichever node they are on.
	lacksTopology := func(key string) bool { return key != corev1.LabelHostname && lacksKey(key) }

	maps.DeleteFunc(spec.NodeSelector, func(key, _ string) bool { return lacksKey(key) })
	spec.TopologySpreadConstraints = slices.DeleteFunc(spec.TopologySpreadConstraints,
		func(spread corev1.TopologySpreadConstraint) bool { return lacksTopology(spread.TopologyKey) })
	if spec.Affinity == nil {
		return err
	}
	if pods := spec.Affinity.PodAffinity; pods != nil {
		pods.RequiredDuringSchedulingIgnoredDuringExecution = slices.DeleteFunc(pods.RequiredDuringSchedulingIgnoredDuringExecution,
			func(term corev1.PodAffinityTerm) bool { return lacksTopology(term.TopologyKey) })
	}
	// A preference for a label that no node has changes nothing.
	if nodes := spec.Affinity.NodeAffinity; nodes != nil && nodes.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		terms := nodes.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		for i, term := range terms {
			left := slices.DeleteFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return lacksKey(r.Key) })
			if terms[i] = (corev1.NodeSelectorTerm{MatchExpressions: left}); len(left) == 0 {
				nodes.RequiredDuringSchedulingIgnoredDuringExecution = nil // One term now allows every node.
			}
		}
	}
	return err
}

// lowerNodesHave reports whether any lower node has a label. Without the right to ask, none counts as having it.
func (c *Controller) lowerNodesHave(ctx context.Context, key string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	nodes, err := c.lower.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: key, Limit: 1})
	if apierrors.IsForbidden(err) {
		c.events.Say("cannot read nodes", engine.Warning(record.DriverRef(), plan.ReasonCannotWatch,
			"%q may not read nodes in the lower cluster, so placeholders get none of their pods' rules about nodes: "+
				"apply deploy/lower.yaml there", c.Owner))
		return false, nil
	}
	return err == nil && len(nodes.Items) > 0, err
}
