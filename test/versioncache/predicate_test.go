package versioncache_test

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tandem/tandem/test/harness"
	"github.com/tandem/tandem/versioncache"
)

func deployment(namespace string) *appsv1.Deployment {
	labels := map[string]string{"team": "storage"}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "a", Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}},
			},
		},
	}
}

func TestPredicatesAndFiltersFitControllerRuntime(t *testing.T) {
	ctx, namespace := t.Context(), cluster.Namespace(t)
	versions, err := versioncache.New[client.Object](versioncache.Options{
		Filters: []versioncache.Filter{versioncache.HasLabel("team"), versioncache.NotStatusOnly},
		MaxWait: harness.Patience, // A slow answer on a loaded machine must not change the counts.
	})
	must(t, err)
	notOurs := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return versions.AllowCreate(e.Object, e.IsInInitialList) },
		UpdateFunc: func(e event.UpdateEvent) bool { return versions.AllowUpdate(e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(e event.DeleteEvent) bool { return versions.AllowDelete(e.Object, e.DeleteStateUnknown) },
	}

	var got journal
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace))
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	must(t, (&source.Informer{
		Informer:   factory.Apps().V1().Deployments().Informer(),
		Predicates: []predicate.Predicate{notOurs},
		Handler: handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
			got.noteVersion(obj)
			return nil
		}),
	}).Start(ctx, queue))
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(ctx.Done())

	c, err := client.New(cluster.Config, client.Options{})
	must(t, err)
	obj := deployment(namespace)
	_, err = versions.Create(ctx, obj, versioncache.Skip, func(ctx context.Context) (client.Object, error) {
		return obj, c.Create(ctx, obj)
	})
	must(t, err)

	base := obj.DeepCopy()
	obj.Spec.Paused = true
	_, err = versions.Update(ctx, obj, versioncache.Skip, func(ctx context.Context) (client.Object, error) {
		return obj, c.Patch(ctx, obj, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{}))
	})
	must(t, err)

	obj.Status.Replicas = 1
	must(t, c.Status().Update(ctx, obj)) // Foreign, but of the status only.
	obj.Spec.Paused = false
	must(t, c.Update(ctx, obj)) // Foreign.
	got.await(t, obj)

	must(t, versions.Delete(ctx, obj, versioncache.Skip, func(ctx context.Context) error {
		return c.Delete(ctx, obj, client.Preconditions{UID: &obj.UID})
	}))
	harness.Eventually(t, "all five events to be counted", func() error {
		if stats := versions.Stats(); stats != (versioncache.Stats{Skipped: 3, Filtered: 1, Delivered: 1}) {
			return fmt.Errorf("stats are %+v", stats)
		}
		return nil
	})
}
