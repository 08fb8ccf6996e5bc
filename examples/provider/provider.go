package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

const (
	workers    = 8
	byUpperPod = "upperPod"
)

// provider keeps one lower pod for each pod of the virtual node. All its state is in the two clusters, so it may be
// killed at any moment.
type provider struct {
	noKubeletAPI
	settings
	upper, lower kubernetes.Interface
	storage      *syncer.Syncer
	lowerPods    cache.SharedIndexInformer
	warnings     warnings
	queue        workqueue.TypedRateLimitingInterface[cache.ObjectName] // Names of upper pods.
	retries      atomic.Uint64

	// These come from virtual-kubelet, before the node is ready.
	upperPods corelisters.PodLister
	recorder  record.EventRecorder
	notify    func(*corev1.Pod)
}

func newProvider(s settings, upper, lower kubernetes.Interface, storage *syncer.Syncer) (*provider, error) {
	p := &provider{settings: s, upper: upper, lower: lower, storage: storage}
	p.queue = workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](50*time.Millisecond, s.maxRetryDelay))
	p.lowerPods = coreinformers.NewFilteredPodInformer(lower, metav1.NamespaceAll, 0,
		cache.Indexers{byUpperPod: func(obj any) ([]string, error) {
			return []string{upperNameOf(obj.(*corev1.Pod)).String()}, nil
		}},
		func(options *metav1.ListOptions) { options.LabelSelector = labelNode + "=" + s.node })
	_, err := p.lowerPods.AddEventHandler(p.enqueue(upperNameOf))
	return p, errors.Join(err, p.watchWarnings())
}

// watchUpper listens to virtual-kubelet's informer directly, because its calls leave out some changes: a pod that was
// deleted, or replaced by an equal one, during a gap in the watch.
func (p *provider) watchUpper(pods coreinformers.PodInformer, recorder record.EventRecorder) error {
	p.upperPods, p.recorder = pods.Lister(), recorder
	_, err := pods.Informer().AddEventHandler(p.enqueue(func(pod *corev1.Pod) cache.ObjectName {
		return cache.MetaObjectToName(pod)
	}))
	return err
}

func (p *provider) enqueue(upperName func(*corev1.Pod) cache.ObjectName) cache.ResourceEventHandler {
	add := func(obj any) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		if pod, ok := obj.(*corev1.Pod); ok {
			p.queue.Add(upperName(pod))
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: add, UpdateFunc: func(_, obj any) { add(obj) }, DeleteFunc: add}
}

// lowerPodsOf returns the lower pod that was made for upper, which may be nil, and those left by earlier pods of its name.
func (p *provider) lowerPodsOf(name cache.ObjectName, upper *corev1.Pod) (current *corev1.Pod, stale []*corev1.Pod) {
	objs, _ := p.lowerPods.GetIndexer().ByIndex(byUpperPod, name.String()) // It fails only for an unknown index.
	for _, obj := range objs {
		if pod := obj.(*corev1.Pod); upper != nil && madeFor(pod, upper) {
			current = pod
		} else {
			stale = append(stale, pod)
		}
	}
	return current, stale
}

func (p *provider) run(ctx context.Context) error {
	var all sync.WaitGroup
	all.Go(func() { p.lowerPods.RunWithContext(ctx) })
	if cache.WaitForCacheSync(ctx.Done(), p.lowerPods.HasSynced) {
		all.Go(func() { p.warnings.informer.RunWithContext(ctx) })
		for range workers {
			all.Go(func() { p.work(ctx) })
		}
	}
	<-ctx.Done()
	p.queue.ShutDown()
	all.Wait()
	return nil
}

// work never gives up on a pod.
func (p *provider) work(ctx context.Context) {
	for {
		name, shutDown := p.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		if err := p.reconcile(ctx, name); err != nil {
			klog.FromContext(ctx).Info("Will try the pod again", "pod", name, "reason", err)
			p.retries.Add(1)
			p.queue.AddRateLimited(name)
		} else {
			p.queue.Forget(name)
		}
		p.queue.Done(name)
	}
}
