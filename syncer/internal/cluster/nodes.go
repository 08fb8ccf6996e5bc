package cluster

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// VirtualNodes are the upper nodes that stand for the lower cluster. One of Names and Selector is set.
type VirtualNodes struct {
	Names    []string
	Selector map[string]string
	Lister   corelisters.NodeLister
}

// VirtualNodes chooses among the cluster's nodes.
func (c *Cluster) VirtualNodes(names []string, selector map[string]string) VirtualNodes {
	return VirtualNodes{Names: names, Selector: selector, Lister: corelisters.NewNodeLister(c.informers.Nodes.GetIndexer())}
}

// Has reports whether a node is one of them.
func (v VirtualNodes) Has(name string) bool {
	if len(v.Selector) == 0 {
		return slices.Contains(v.Names, name)
	}
	node, err := v.Lister.Get(name)
	return err == nil && labels.SelectorFromValidatedSet(v.Selector).Matches(labels.Set(node.Labels))
}

// Exists reports whether the upper cluster has a node of this name, whether or not it is one of them.
func (v VirtualNodes) Exists(name string) bool {
	_, err := v.Lister.Get(name)
	return err == nil
}

// Registered returns those that exist, in the order of their names.
func (v VirtualNodes) Registered() (nodes []*corev1.Node) {
	if len(v.Selector) > 0 {
		nodes, _ = v.Lister.List(labels.SelectorFromValidatedSet(v.Selector)) // A cache cannot fail.
	}
	for _, name := range v.Names {
		if node, err := v.Lister.Get(name); err == nil {
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// Requirements match them. They use labels, because the scheduler does not enforce matchFields in a volume's affinity.
func (v VirtualNodes) Requirements() (all []corev1.NodeSelectorRequirement) {
	require := func(key string, values ...string) {
		all = append(all, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	}
	for _, key := range slices.Sorted(maps.Keys(v.Selector)) {
		require(key, v.Selector[key])
	}
	var hostnames []string
	for _, name := range v.Names {
		hostnames = append(hostnames, v.hostnamesOf(name)...)
	}
	if len(hostnames) > 0 {
		require(corev1.LabelHostname, hostnames...)
	}
	return all
}

// hostnamesOf expects a node that has not registered yet to have its name as its hostname label.
func (v VirtualNodes) hostnamesOf(name string) []string {
	node, err := v.Lister.Get(name)
	if err != nil || node.Labels[corev1.LabelHostname] == "" || node.Labels[corev1.LabelHostname] == name {
		return []string{name}
	}
	// The scheduler of Kubernetes 1.30 also takes these values for node names, and looks at no other node.
	hostnames := []string{node.Labels[corev1.LabelHostname]}
	others, _ := v.Lister.List(labels.SelectorFromValidatedSet(labels.Set{corev1.LabelHostname: name})) // A cache cannot fail.
	if len(others) == 0 && len(validation.IsValidLabelValue(name)) == 0 {
		hostnames = append(hostnames, name)
	}
	return hostnames
}
