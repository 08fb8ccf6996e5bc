package main

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

const byPodUID = "podUID"

// warnings follows the lower cluster's Warning Events on pods.
type warnings struct {
	informer cache.SharedIndexInformer

	mu sync.Mutex
	// unsent has the Events that are new or have recurred, until they are taken or expire.
	unsent map[types.UID]bool
}

// watchWarnings wakes a pod when its lower pod gets a warning. One that outruns the lower pod's own event waits for it.
func (p *provider) watchWarnings() error {
	w := &p.warnings
	w.unsent = map[types.UID]bool{}
	w.informer = coreinformers.NewFilteredEventInformer(p.lower, p.lowerNamespace, 0,
		cache.Indexers{byPodUID: func(obj any) ([]string, error) {
			return []string{string(obj.(*corev1.Event).InvolvedObject.UID)}, nil
		}},
		func(options *metav1.ListOptions) { options.FieldSelector = "involvedObject.kind=Pod,type=Warning" })
	warned := func(obj any, old bool) {
		event := obj.(*corev1.Event)
		lowerPod := func() *corev1.Pod {
			obj, _, _ := p.lowerPods.GetStore().GetByKey(event.InvolvedObject.Namespace + "/" + event.InvolvedObject.Name)
			pod, _ := obj.(*corev1.Pod)
			return pod
		}
		// A warning from before our start is likely to hold still only for a pod that has yet to run.
		if pod := lowerPod(); old && (pod == nil || pod.Status.Phase != corev1.PodPending) {
			return
		}
		w.mu.Lock()
		w.unsent[event.UID] = true
		w.mu.Unlock()
		if pod := lowerPod(); pod != nil {
			p.pods.queue.Add(upperNameOf(pod))
		}
	}
	_, err := w.informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: warned,
		UpdateFunc: func(before, after any) {
			if before.(*corev1.Event).ResourceVersion != after.(*corev1.Event).ResourceVersion {
				warned(after, false)
			}
		},
		DeleteFunc: w.forget,
	})
	return err
}

func (w *warnings) forget(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	if event, ok := obj.(*corev1.Event); ok {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.unsent, event.UID)
	}
}

// take returns a lower pod's warnings that it has not returned before.
func (w *warnings) take(lower *corev1.Pod) (events []*corev1.Event) {
	objs, _ := w.informer.GetIndexer().ByIndex(byPodUID, string(lower.UID)) // It fails only for an unknown index.
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, obj := range objs {
		if event := obj.(*corev1.Event); w.unsent[event.UID] {
			delete(w.unsent, event.UID)
			events = append(events, event)
		}
	}
	return events
}
