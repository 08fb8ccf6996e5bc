package finalizer_test

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tandem/tandem/finalizer"
)

func TestOperatorUsesTheGuardOnAMultiNamespaceCache(t *testing.T) {
	t.Parallel()
	log.SetLogger(klog.Background().V(1))
	garden, project := newSpace(t), newSpace(t)
	mgr := must(manager.New(cluster.Config, manager.Options{
		Cache:      ctrlcache.Options{DefaultNamespaces: map[string]ctrlcache.Config{garden.ns: {}, project.ns: {}}},
		Client:     client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		Metrics:    server.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	}))

	refs := must(finalizer.NewReferences[object](must(mgr.GetCache().GetInformer(t.Context(), binding.empty())),
		func(ctx context.Context, ns string, o metav1.ListOptions) (runtime.Object, error) {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(groupVersion.WithKind("SecretBindingList"))
			return list, mgr.GetAPIReader().List(ctx, list, client.InNamespace(ns), client.Limit(o.Limit), client.Continue(o.Continue))
		}, quotasOf, finalizer.ReferencesOptions{Namespaces: []string{garden.ns, project.ns}}))
	guard := must(finalizer.New(name, finalizer.PatchWith[object](mgr.GetClient().Patch, client.RawPatch), options{
		Blockers: []finalizer.Blocker[object]{refs.Blocker()},
		Recorder: finalizer.EventsV1(mgr.GetEventRecorder("test")),
	}))
	garden.ok(builder.ControllerManagedBy(mgr).For(quota.empty()).
		WatchesRawSource(source.Func(finalizer.Source[reconcile.Request](guard))).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			q := quota.empty()
			if err := mgr.GetClient().Get(ctx, req.NamespacedName, q); err != nil {
				if apierrors.IsNotFound(err) {
					guard.Forget(cache.ObjectName(req.NamespacedName))
				}
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			outcome, err := guard.Reconcile(ctx, q)
			return reconcile.Result{RequeueAfter: outcome.RetryAfter}, err
		})))
	garden.run(mgr.Start)

	garden.create(binding, "near", garden.key("q")+","+garden.key("freed-by-hand"))
	project.create(binding, "far", garden.key("q"))
	garden.await("the index", func() bool { return refs.Stats().Referrers == 2 })
	garden.terminating("freed-by-hand", name)
	garden.awaitHeld("freed-by-hand", "DeletionBlocked", garden.key("near"))
	garden.patch(quota, "freed-by-hand", `{"metadata":{"finalizers":null}}`)
	garden.await("the guard to forget", func() bool { return len(guard.Held()) == 0 })

	garden.create(quota, "q", "")
	garden.awaitFinalizers("q", name)
	garden.delete(quota, "q")
	garden.delete(binding, "near")
	garden.awaitHeld("q", "DeletionBlocked", "blocked by referrer "+project.key("far"))
	project.delete(binding, "far")
	garden.awaitGone("q")
	if refs.Close(); refs.Stats().Lists != 1 {
		t.Fatalf("got %+v", refs.Stats())
	}
}
