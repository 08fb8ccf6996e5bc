package syncer

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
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
// volume's affinity. A node that has not registered yet is expected to have its name as its hostname label.
func (s *Syncer) affinity() *corev1.VolumeNodeAffinity {
	var term corev1.NodeSelectorTerm
	require := func(key string, values ...string) {
		term.MatchExpressions = append(term.MatchExpressions,
			corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	}
	for _, key := range slices.Sorted(maps.Keys(s.options.NodeSelector)) {
		require(key, s.options.NodeSelector[key])
	}
	if hostnames := slices.Clone(s.options.Nodes); len(hostnames) > 0 {
		for i, name := range hostnames {
			if node, err := s.nodes.Get(name); err == nil && node.Labels[corev1.LabelHostname] != "" {
				hostnames[i] = node.Labels[corev1.LabelHostname]
			}
		}
		require(corev1.LabelHostname, hostnames...)
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}
}
