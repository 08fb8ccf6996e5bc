package main

import (
	"context"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
)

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
