package main

import (
	"maps"

	"github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// newNodeController has virtual-kubelet register the node, and keep its status and its lease.
func newNodeController(upper kubernetes.Interface, h *health) (*node.NodeController, error) {
	return node.NewNodeController(h, h.node.DeepCopy(), upper.CoreV1().Nodes(),
		node.WithNodeEnableLeaseV1(nodeutil.NodeLeaseV1Client(upper), node.DefaultLeaseDuration))
}

// newNode gives the node room for a cluster's worth of pods. Whether one fits is for the lower scheduler to say.
func (s settings) newNode() *corev1.Node {
	labels := map[string]string{"type": "virtual-kubelet", "kubernetes.io/role": "agent", corev1.LabelHostname: s.node}
	maps.Copy(labels, s.platform())
	room := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("1000"),
		corev1.ResourceMemory:           resource.MustParse("4Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("10Ti"),
		corev1.ResourcePods:             resource.MustParse("1000"),
	}
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: s.node, Labels: labels},
		Spec: corev1.NodeSpec{
			Taints: []corev1.Taint{{Key: "virtual-kubelet.io/provider", Value: "tandem", Effect: corev1.TaintEffectNoSchedule}},
		},
		Status: corev1.NodeStatus{
			Phase: corev1.NodePending, Capacity: room, Allocatable: room,
			NodeInfo: corev1.NodeSystemInfo{OperatingSystem: s.os, Architecture: s.arch},
		},
	}
	for _, kind := range []corev1.NodeConditionType{
		corev1.NodeReady, // health sets it later.
		corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable,
	} {
		n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionFalse})
	}
	return n
}

// platform returns the node's OS and architecture labels.
func (s settings) platform() map[string]string {
	return map[string]string{corev1.LabelOSStable: s.os, corev1.LabelArchStable: s.arch}
}
