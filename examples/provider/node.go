package main

import (
	"github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// newNode makes the virtual node. It has no TLS configuration, so it opens no kubelet port.
func newNode(p *provider) (*nodeutil.Node, error) {
	return nodeutil.NewNode(p.node,
		func(config nodeutil.ProviderConfig) (nodeutil.Provider, node.NodeProvider, error) {
			describe(config.Node)
			return p, nil, nil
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
func describe(n *corev1.Node) {
	n.Spec.Taints = []corev1.Taint{{Key: "virtual-kubelet.io/provider", Value: "tandem", Effect: corev1.TaintEffectNoSchedule}}
	n.Status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("1000"),
		corev1.ResourceMemory:           resource.MustParse("4Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("10Ti"),
		corev1.ResourcePods:             resource.MustParse("1000"),
	}
	n.Status.Allocatable = n.Status.Capacity
	for i := range n.Status.Conditions {
		n.Status.Conditions[i].Status = corev1.ConditionFalse // nodeutil sets Ready later.
	}
}
