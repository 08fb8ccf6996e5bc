package main

import (
	"context"
	"errors"
	"io"

	dto "github.com/prometheus/client_model/go"
	"github.com/virtual-kubelet/virtual-kubelet/errdefs"
	"github.com/virtual-kubelet/virtual-kubelet/node"
	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	statsv1alpha1 "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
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

// CreatePod only queues the pod, as UpdatePod and DeletePod do. On any error from here, virtual-kubelet would fail a
// restartPolicy: Never pod at once, and drop any other after 20 tries.
func (p *provider) CreatePod(_ context.Context, pod *corev1.Pod) error {
	p.queue.Add(cache.MetaObjectToName(pod))
	return nil
}

func (p *provider) UpdatePod(ctx context.Context, pod *corev1.Pod) error {
	return p.CreatePod(ctx, pod)
}

func (p *provider) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	return p.CreatePod(ctx, pod)
}

func (p *provider) NotifyPods(_ context.Context, notify func(*corev1.Pod)) { p.notify = notify }

func (p *provider) GetPod(_ context.Context, namespace, name string) (*corev1.Pod, error) {
	if upper, err := p.upperPods.Pods(namespace).Get(name); err == nil {
		if lower, _ := p.lowerPodsOf(cache.NewObjectName(namespace, name), upper); lower != nil {
			pod := upper.DeepCopy()
			pod.Status = mirrored(upper, lower)
			return pod, nil
		}
	}
	return nil, errdefs.NotFoundf("pod %s/%s has no lower pod", namespace, name)
}

func (p *provider) GetPodStatus(ctx context.Context, namespace, name string) (*corev1.PodStatus, error) {
	pod, err := p.GetPod(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	return &pod.Status, nil
}

func (p *provider) GetPods(ctx context.Context) ([]*corev1.Pod, error) {
	uppers, err := p.upperPods.List(labels.Everything())
	var pods []*corev1.Pod
	for _, upper := range uppers {
		if pod, err := p.GetPod(ctx, upper.Namespace, upper.Name); err == nil {
			pods = append(pods, pod)
		}
	}
	return pods, err
}

// noKubeletAPI is the rest of nodeutil.Provider, which only the kubelet port would call.
type noKubeletAPI struct{}

func (noKubeletAPI) GetContainerLogs(context.Context, string, string, string, api.ContainerLogOpts) (io.ReadCloser, error) {
	return nil, errors.ErrUnsupported
}

func (noKubeletAPI) RunInContainer(context.Context, string, string, string, []string, api.AttachIO) error {
	return errors.ErrUnsupported
}

func (noKubeletAPI) AttachToContainer(context.Context, string, string, string, api.AttachIO) error {
	return errors.ErrUnsupported
}

func (noKubeletAPI) PortForward(context.Context, string, string, int32, io.ReadWriteCloser) error {
	return errors.ErrUnsupported
}

func (noKubeletAPI) GetStatsSummary(context.Context) (*statsv1alpha1.Summary, error) {
	return nil, errors.ErrUnsupported
}

func (noKubeletAPI) GetMetricsResource(context.Context) ([]*dto.MetricFamily, error) {
	return nil, errors.ErrUnsupported
}
