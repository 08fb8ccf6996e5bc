package main

import (
	"maps"

	"github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// newNode makes the virtual node. It has no TLS configuration, so it opens no kubelet port.
func newNode(p *provider, h *health) (*nodeutil.Node, error) {
	return nodeutil.NewNode(p.node,
		func(config nodeutil.ProviderConfig) (nodeutil.Provider, node.NodeProvider, error) {
			p.describe(config.Node)
			h.node = config.Node.DeepCopy()
			return p, h, nil
		},
		nodeutil.WithClient(p.upper),
		nodeutil.WithPodControllerConfigOverrides(func(config *node.PodControllerConfig) error {
			return p.watchUpper(config.PodInformer, config.EventRecorder)
		}),
		func(config *nodeutil.NodeConfig) error {
			config.SkipDownwardAPIResolution = true // The lower kubelet does it.
			return nil
		})
}

// describe gives the node room for a cluster's worth of pods. Whether one fits is for the lower scheduler to say.
func (s settings) describe(n *corev1.Node) {
	maps.Copy(n.Labels, s.platform())
	n.Status.NodeInfo.OperatingSystem, n.Status.NodeInfo.Architecture = s.os, s.arch
	n.Spec.Taints = []corev1.Taint{{Key: "virtual-kubelet.io/provider", Value: "tandem", Effect: corev1.TaintEffectNoSchedule}}
	n.Status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("1000"),
		corev1.ResourceMemory:           resource.MustParse("4Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("10Ti"),
		corev1.ResourcePods:             resource.MustParse("1000"),
	}
	n.Status.Allocatable = n.Status.Capacity
	for i := range n.Status.Conditions {
		n.Status.Conditions[i].Status = corev1.ConditionFalse // health sets Ready later.
	}
}

// platform returns the node's OS and architecture labels.
func (s settings) platform() map[string]string {
	return map[string]string{corev1.LabelOSStable: s.os, corev1.LabelArchStable: s.arch}
}
