package e2e

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// hideEarlierTests gives a factory an informer without the objects that were made before a test began. Each syncer would
// otherwise resync all of them every second, which costs more than the tests themselves.
func hideEarlierTests(factory informers.SharedInformerFactory, example runtime.Object, resource string, began time.Time) {
	earlier := func(obj runtime.Object) bool {
		o, ok := obj.(metav1.Object)
		return ok && o.GetName() != "" && o.GetCreationTimestamp().Time.Before(began) // A bookmark has no name.
	}
	factory.InformerFor(example, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		all := cache.NewFilteredListWatchFromClient(client.CoreV1().RESTClient(), resource, metav1.NamespaceAll, func(*metav1.ListOptions) {})
		return cache.NewSharedIndexInformer(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				list, err := all.ListWithContext(ctx, options)
				if err != nil {
					return nil, err
				}
				items, err := meta.ExtractList(list)
				if err != nil {
					return nil, err
				}
				return list, meta.SetList(list, slices.DeleteFunc(items, earlier))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				events, err := all.WatchWithContext(ctx, options)
				if err != nil {
					return nil, err
				}
				return watch.Filter(events, func(e watch.Event) (watch.Event, bool) { return e, !earlier(e.Object) }), nil
			},
		}, example, resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	})
}
