package main

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/syncer"
)

const byUpperPod = "upperPod"

// provider keeps one lower pod for each pod of the virtual node, with copies of what that pod needs. All its state is in
// the two clusters, so it may be killed at any moment.
//
// It does without virtual-kubelet's pod controller. That removes a terminating upper pod whether or not its lower pod
// has stopped, and the pod's successor would then write to the same disk.
type provider struct {
	settings
	upper, lower kubernetes.Interface
	storage      *syncer.Syncer
	events       record.EventBroadcaster
	recorder     record.EventRecorder

	upperInformers informers.SharedInformerFactory // Shared with the syncer.
	lowerInformers informers.SharedInformerFactory // They see only what has our label.
	upperPods      corelisters.PodLister
	lowerPods      cache.SharedIndexInformer
	warnings       warnings

	pods    *loop
	copiers map[string]anyCopier // By kind.
	ready   chan struct{}        // Closed once the informers have synced.
}

func newProvider(s settings, upper syncer.Cluster, lower kubernetes.Interface, storage *syncer.Syncer) (*provider, error) {
	p := &provider{
		settings: s, upper: upper.Client, lower: lower, storage: storage, events: record.NewBroadcaster(),
		upperInformers: upper.Informers, copiers: map[string]anyCopier{}, ready: make(chan struct{}),
	}
	p.recorder = p.events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: s.node + "/pod-controller"})
	p.lowerInformers = informers.NewSharedInformerFactoryWithOptions(lower, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = labelNode + "=" + s.node }))
	p.pods = s.newLoop("Pod", p.reconcile)
	return p, errors.Join(p.watchPods(), p.watchWarnings(), p.copyReferences(), p.copyBudgets())
}

func (p *provider) watchPods() error {
	upperPods := p.upperInformers.Core().V1().Pods()
	p.upperPods, p.lowerPods = upperPods.Lister(), p.lowerInformers.Core().V1().Pods().Informer()
	return errors.Join(
		p.lowerPods.AddIndexers(cache.Indexers{byUpperPod: func(obj any) ([]string, error) {
			return []string{upperNameOf(obj.(*corev1.Pod)).String()}, nil
		}}),
		onEach(p.lowerPods, func(lower *corev1.Pod) { p.pods.queue.Add(upperNameOf(lower)) }),
		onEach(upperPods.Informer(), func(upper *corev1.Pod) {
			if upper.Spec.NodeName == p.node {
				p.pods.queue.Add(cache.MetaObjectToName(upper))
			}
		}))
}

// podsOf returns the virtual node's pod of a name and its lower pod, each of which may be nil, and the lower pods that
// earlier pods of that name have left.
func (p *provider) podsOf(name cache.ObjectName) (upper, lower *corev1.Pod, stale []*corev1.Pod) {
	if pod, err := p.upperPods.Pods(name.Namespace).Get(name.Name); err == nil && pod.Spec.NodeName == p.node {
		upper = pod
	}
	objs, _ := p.lowerPods.GetIndexer().ByIndex(byUpperPod, name.String()) // It fails only for an unknown index.
	for _, obj := range objs {
		if pod := obj.(*corev1.Pod); upper != nil && madeFor(pod, upper) {
			lower = pod
		} else {
			stale = append(stale, pod)
		}
	}
	return upper, lower, stale
}

// runsHere reports whether an upper pod has a lower pod that is to run, or is to get one.
func (s settings) runsHere(upper *corev1.Pod) bool {
	return upper.Spec.NodeName == s.node && upper.Namespace != metav1.NamespaceSystem && !finished(upper)
}

func (p *provider) run(ctx context.Context) error {
	p.events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: p.upper.CoreV1().Events(metav1.NamespaceAll)})
	defer p.events.Shutdown()
	p.lowerInformers.Start(ctx.Done())
	p.lowerInformers.WaitForCacheSync(ctx.Done())
	p.upperInformers.WaitForCacheSync(ctx.Done())
	if ctx.Err() != nil {
		return nil
	}
	close(p.ready)

	var all sync.WaitGroup
	all.Go(func() { p.warnings.informer.RunWithContext(ctx) })
	all.Go(func() { p.pods.run(ctx) })
	for _, c := range p.copiers {
		all.Go(func() { c.run(ctx) })
	}
	all.Wait()
	return nil
}
