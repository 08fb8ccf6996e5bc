package main

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

// projectForPods passes the pods on the virtual nodes to PreparePod, since a shared volume goes down only when a pod
// needs it. A provider does that in its CreatePod instead. The factory must be started afterwards.
func projectForPods(ctx context.Context, s *syncer.Syncer, upper informers.SharedInformerFactory, options syncer.Options) error {
	pods, nodes := upper.Core().V1().Pods(), upper.Core().V1().Nodes().Lister()
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	context.AfterFunc(ctx, queue.ShutDown)
	enqueue := func(pod *corev1.Pod) { queue.Add(cache.MetaObjectToName(pod)) }
	if _, err := pods.TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Pod]{
		AddFunc:    enqueue,
		UpdateFunc: func(_, pod *corev1.Pod) { enqueue(pod) },
	}); err != nil {
		return err
	}
	virtual := func(name string) bool {
		if len(options.Nodes) > 0 {
			return slices.Contains(options.Nodes, name)
		}
		node, err := nodes.Get(name)
		return err == nil && labels.SelectorFromSet(options.NodeSelector).Matches(labels.Set(node.Labels))
	}
	prepare := func(name cache.ObjectName) {
		defer queue.Done(name)
		if pod, _ := pods.Lister().Pods(name.Namespace).Get(name.Name); pod != nil && pod.DeletionTimestamp == nil && virtual(pod.Spec.NodeName) {
			if _, err := s.PreparePod(ctx, pod); errors.Is(err, syncer.ErrPermanent) {
				klog.ErrorS(err, "Cannot serve a pod's volumes")
			} else if err != nil {
				queue.AddRateLimited(name)
				return
			}
		}
		queue.Forget(name)
	}
	go func() {
		select {
		case <-s.Ready():
		case <-ctx.Done():
			return
		}
		for name, shutdown := queue.Get(); !shutdown; name, shutdown = queue.Get() {
			prepare(name)
		}
	}()
	return nil
}
