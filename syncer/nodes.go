package syncer

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (s *Syncer) isVirtualNode(name string) bool {
	if len(s.options.NodeSelector) == 0 {
		return slices.Contains(s.options.Nodes, name)
	}
	node, err := s.nodes.Get(name)
	return err == nil && labels.SelectorFromValidatedSet(s.options.NodeSelector).Matches(labels.Set(node.Labels))
}

func (s *Syncer) placementOf(claim *pvc) placement {
	switch node := selectedNode(claim); {
	case node == "":
		return unplaced
	case s.isVirtualNode(node):
		return placedHere
	default:
		return placedElsewhere
	}
}

// affinity pins a volume to the virtual nodes. It uses labels, because the scheduler does not enforce matchFields in a
// volume's affinity.
func (s *Syncer) affinity() *corev1.VolumeNodeAffinity {
	var term corev1.NodeSelectorTerm
	require := func(key string, values ...string) {
		term.MatchExpressions = append(term.MatchExpressions,
			corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	}
	for _, key := range slices.Sorted(maps.Keys(s.options.NodeSelector)) {
		require(key, s.options.NodeSelector[key])
	}
	var hostnames []string
	for _, name := range s.options.Nodes {
		hostnames = append(hostnames, s.hostnamesOf(name)...)
	}
	if len(hostnames) > 0 {
		require(corev1.LabelHostname, hostnames...)
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}
}

// hostnamesOf expects a node that has not registered yet to have its name as its hostname label.
func (s *Syncer) hostnamesOf(name string) []string {
	node, err := s.nodes.Get(name)
	if err != nil || node.Labels[corev1.LabelHostname] == "" || node.Labels[corev1.LabelHostname] == name {
		return []string{name}
	}
	// The scheduler of Kubernetes 1.30 also takes these values for node names, and looks at no other node.
	hostnames := []string{node.Labels[corev1.LabelHostname]}
	others, _ := s.nodes.List(labels.SelectorFromValidatedSet(labels.Set{corev1.LabelHostname: name})) // A cache cannot fail.
	if len(others) == 0 && len(validation.IsValidLabelValue(name)) == 0 {
		hostnames = append(hostnames, name)
	}
	return hostnames
}
