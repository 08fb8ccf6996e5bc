package volume

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tandem/tandem/syncer/internal/plan"
)

func (c *Controller) isVirtualNode(name string) bool {
	if len(c.NodeSelector) == 0 {
		return slices.Contains(c.Nodes, name)
	}
	node, err := c.upper.Nodes.Get(name)
	return err == nil && labels.SelectorFromValidatedSet(c.NodeSelector).Matches(labels.Set(node.Labels))
}

func (c *Controller) placementOf(claim *pvc) plan.Placement {
	switch node := plan.SelectedNode(claim); {
	case node == "":
		return plan.Unplaced
	case c.isVirtualNode(node):
		return plan.PlacedHere
	case len(c.NodeSelector) > 0:
		if _, err := c.upper.Nodes.Get(node); err != nil {
			return plan.PlacedOnMissingNode
		}
	}
	return plan.PlacedElsewhere
}

// affinity pins a volume to the virtual nodes. It uses labels, because the scheduler does not enforce matchFields in a
// volume's affinity.
func (c *Controller) affinity() *corev1.VolumeNodeAffinity {
	var term corev1.NodeSelectorTerm
	require := func(key string, values ...string) {
		term.MatchExpressions = append(term.MatchExpressions,
			corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	}
	for _, key := range slices.Sorted(maps.Keys(c.NodeSelector)) {
		require(key, c.NodeSelector[key])
	}
	var hostnames []string
	for _, name := range c.Nodes {
		hostnames = append(hostnames, c.hostnamesOf(name)...)
	}
	if len(hostnames) > 0 {
		require(corev1.LabelHostname, hostnames...)
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}
}

// hostnamesOf expects a node that has not registered yet to have its name as its hostname label.
func (c *Controller) hostnamesOf(name string) []string {
	node, err := c.upper.Nodes.Get(name)
	if err != nil || node.Labels[corev1.LabelHostname] == "" || node.Labels[corev1.LabelHostname] == name {
		return []string{name}
	}
	// The scheduler of Kubernetes 1.30 also takes these values for node names, and looks at no other node.
	hostnames := []string{node.Labels[corev1.LabelHostname]}
	others, _ := c.upper.Nodes.List(labels.SelectorFromValidatedSet(labels.Set{corev1.LabelHostname: name})) // A cache cannot fail.
	if len(others) == 0 && len(validation.IsValidLabelValue(name)) == 0 {
		hostnames = append(hostnames, name)
	}
	return hostnames
}
