package assumecache_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/test/harness"
	"github.com/tandem/tandem/versioncache"
)

func TestKindsExemptFromAManagersNamespacesAreSupported(t *testing.T) {
	limited := must(ctrlcache.New(cluster.Config, ctrlcache.Options{
		DefaultNamespaces: map[string]ctrlcache.Config{"default": {}, "kube-public": {}},
		ByObject: map[client.Object]ctrlcache.ByObject{
			&corev1.PersistentVolume{}: {},
			&corev1.ConfigMap{}:        {Namespaces: map[string]ctrlcache.Config{}},
			&corev1.Secret{}:           {Namespaces: map[string]ctrlcache.Config{"default": {}}},
		},
	}))(t)
	for kind, supported := range map[client.Object]bool{
		&corev1.PersistentVolume{}: true, &corev1.ConfigMap{}: true,
		&corev1.Secret{}: false, &corev1.Pod{}: false, &corev1.Node{}: false,
	} {
		objects, err := assumecache.New[client.Object](must(limited.GetInformer(t.Context(), kind))(t), assumecache.Options{})
		if err == nil {
			objects.Close()
		}
		if supported != (err == nil) || err != nil && !strings.Contains(err.Error(), "for each namespace") {
			t.Errorf("%T: got error %v", kind, err)
		}
	}
}

func TestManagerOverSeveralNamespacesUsesAnInformerForEach(t *testing.T) {
	log.SetLogger(klog.Background().V(1))
	ctx, namespaces := t.Context(), map[string]ctrlcache.Config{cluster.Namespace(t): {}, cluster.Namespace(t): {}}
	mgr := must(manager.New(cluster.Config, manager.Options{
		Cache:      ctrlcache.Options{DefaultNamespaces: namespaces},
		Metrics:    server.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	}))(t)

	// Secrets come from the manager's cache, through a predicate. ConfigMaps come from an informer for each namespace.
	versions := must(versioncache.New[client.Object](versioncache.Options{MaxWait: harness.Patience}))(t)
	b := builder.ControllerManagedBy(mgr).For(&corev1.Secret{}, builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return versions.AllowCreate(e.Object, e.IsInInitialList) },
		UpdateFunc: func(e event.UpdateEvent) bool { return versions.AllowUpdate(e.ObjectOld, e.ObjectNew) },
	}))
	maps := map[string]*assumecache.Cache[*corev1.ConfigMap]{}
	for namespace := range namespaces {
		factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace))
		informer := factory.Core().V1().ConfigMaps().Informer()
		maps[namespace] = must(assumecache.New[*corev1.ConfigMap](informer, assumecache.Options{}))(t)
		t.Cleanup(maps[namespace].Close)
		b = b.WatchesRawSource(&source.Informer{Informer: informer, Handler: &handler.EnqueueRequestForObject{}})
		start(t, factory)
	}

	// Each Secret gets a ConfigMap, and then a label.
	check(t, b.Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		secret := &corev1.Secret{}
		if err := mgr.GetClient().Get(ctx, req.NamespacedName, secret); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		key := cache.ObjectName(req.NamespacedName)
		if _, err := maps[req.Namespace].Get(key); err == nil {
			return reconcile.Result{}, nil
		}
		made := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
		if err := mgr.GetClient().Create(ctx, made); err != nil {
			t.Errorf("create %s: %v", key, err)
		} else if err := maps[req.Namespace].RecordCreate(made); err != nil {
			t.Error(err)
		} else if _, err := maps[req.Namespace].Get(key); err != nil {
			t.Errorf("the create does not show: %v", err)
		}
		secret.Labels = map[string]string{"map": string(made.UID)}
		_, err := versions.Update(ctx, secret, versioncache.Skip, func(ctx context.Context) (client.Object, error) {
			return secret, mgr.GetClient().Update(ctx, secret)
		})
		return reconcile.Result{}, err
	})))
	var running sync.WaitGroup
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)

	awaitSkipped := func(want uint64) {
		t.Helper()
		harness.Eventually(t, "the controller's updates to be skipped", func() error {
			if stats := versions.Stats(); stats.Skipped != want {
				return fmt.Errorf("%+v", stats)
			}
			return nil
		})
	}
	for namespace := range namespaces {
		must(cluster.Client.CoreV1().Secrets(namespace).Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{}))(t)
	}
	awaitSkipped(2)
	for namespace := range namespaces {
		check(t, cluster.Client.CoreV1().ConfigMaps(namespace).Delete(ctx, "a", metav1.DeleteOptions{}))
	}
	awaitSkipped(4)
}
