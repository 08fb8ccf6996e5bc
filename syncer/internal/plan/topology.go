package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	nodehelper "k8s.io/component-helpers/scheduling/corev1"
)

type term = corev1.NodeSelectorTerm

// VirtualNodes are the upper nodes that stand for the lower cluster.
type VirtualNodes struct {
	// Requirements match all of them, including those that are yet to register.
	Requirements []corev1.NodeSelectorRequirement
	Registered   []*corev1.Node
}

// matching returns the registered nodes that any of the terms matches.
func (v VirtualNodes) matching(terms []term) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(v.Registered), func(node *corev1.Node) bool {
		// An API server has checked them.
		matches, _ := nodehelper.MatchNodeSelectorTerms(node, &corev1.NodeSelector{NodeSelectorTerms: terms})
		return !matches
	})
}

// pin reports whether a volume is pinned to the virtual nodes, or to some of them.
func (v VirtualNodes) pin(volume *pv) bool {
	terms, n := requiredTerms(volume), len(v.Requirements)
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(t term) bool {
		return len(t.MatchExpressions) < n || !equality.Semantic.DeepEqual(t.MatchExpressions[:n], v.Requirements)
	})
}

func requiredTerms(volume *pv) []term {
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		return affinity.Required.NodeSelectorTerms
	}
	return nil
}

// allowedTerms are the upper class's allowedTopologies.
func (w *World) allowedTerms() (terms []term) {
	if w.UpperClass == nil {
		return nil
	}
	for _, allowed := range w.UpperClass.AllowedTopologies {
		var t term
		for _, label := range allowed.MatchLabelExpressions {
			t.MatchExpressions = append(t.MatchExpressions,
				corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOpIn, Values: label.Values})
		}
		terms = append(terms, t)
	}
	return terms
}

// topologyAllowed reports whether the upper class lets a volume be on one of the virtual nodes.
func (w *World) topologyAllowed() bool {
	terms := w.allowedTerms()
	return len(terms) == 0 || len(w.Nodes.matching(terms)) > 0
}

// diskTerms say where the disk can be reached, in the labels that virtual nodes have too. They are nil if that is anywhere.
func (w *World) diskTerms() (terms []term) {
	for _, t := range requiredTerms(w.Disk) {
		shared := slices.DeleteFunc(slices.Clone(t.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool {
			hasKey := func(node *corev1.Node) bool { return node.Labels[r.Key] != "" }
			return r.Key == corev1.LabelHostname || !slices.ContainsFunc(w.Nodes.Registered, hasKey)
		})
		if len(shared) == 0 {
			return nil
		}
		terms = append(terms, term{MatchExpressions: shared})
	}
	return terms
}

// affinity pins a new upper volume to the virtual nodes that its class allows, and that can reach its disk.
func (w *World) affinity() *corev1.VolumeNodeAffinity {
	terms := w.narrowed([]term{{MatchExpressions: w.Nodes.Requirements}}, w.allowedTerms())
	if w.DiskBound() {
		terms = w.narrowed(terms, w.diskTerms())
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
}

// narrowed returns terms that match where both lists do. If no virtual node does, their labels mean something else than
// those of the lower nodes, and the first list stands.
func (w *World) narrowed(terms, further []term) []term {
	var both []term
	for _, a := range terms {
		for _, b := range further {
			both = append(both, term{MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions)})
		}
	}
	if len(w.Nodes.matching(both)) == 0 {
		return terms
	}
	return both
}

// zonesOfDisk is the zone label for a volume that was made before its disk, or "". Its affinity cannot be changed any more,
// but the scheduler heeds this label too.
func (w *World) zonesOfDisk() string {
	zones := sets.New[string]()
	for _, node := range w.Nodes.matching(w.diskTerms()) {
		zones.Insert(node.Labels[corev1.LabelTopologyZone])
	}
	value := strings.Join(sets.List(zones), "__")
	if zones.Has("") || len(validation.IsValidLabelValue(value)) > 0 {
		return ""
	}
	return value
}
