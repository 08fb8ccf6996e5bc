package controllerruntime_test

import (
	"context"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/finalizer"
	"github.com/tandem/tandem/syncer"
)

// The examples need an API server, so they are only compiled.

func ExampleNewManager() {
	var config *rest.Config // Yours.
	mgr, err := controllerruntime.NewManager(config, manager.Options{})
	if err != nil {
		log.Fatal(err)
	}
	var reconciler reconcile.Reconciler // Yours. Whatever it writes with mgr.GetClient(), it reads at once.
	if err := builder.ControllerManagedBy(mgr).For(&appsv1.Deployment{}).Owns(&corev1.ConfigMap{}).Complete(reconciler); err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// Only the watch of the children skips here, so the controller's writes to a Deployment still wake it.
func ExampleOwnWrites() {
	var config *rest.Config // Yours.
	mgr, err := controllerruntime.NewManager(config, manager.Options{})
	if err != nil {
		log.Fatal(err)
	}
	var reconciler reconcile.Reconciler // Yours.
	var own controllerruntime.OwnWrites
	err = builder.ControllerManagedBy(mgr).
		For(&appsv1.Deployment{}).
		Owns(&corev1.ConfigMap{}, builder.WithPredicates(own.Skip())).
		Complete(own.Track(reconciler))
	if err != nil {
		log.Fatal(err)
	}
}

// A service account stays while pods run as it.
func ExampleAddGuard() {
	ctx := context.Background()
	var config *rest.Config // Yours.
	mgr, err := controllerruntime.NewManager(config, manager.Options{})
	if err != nil {
		log.Fatal(err)
	}
	accountOf := func(pod *corev1.Pod) []toolscache.ObjectName {
		return []toolscache.ObjectName{{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}
	}
	pods, err := controllerruntime.NewReferences[*corev1.ServiceAccount](ctx, mgr, &corev1.Pod{}, accountOf,
		finalizer.ReferencesOptions{SameNamespace: true})
	if err != nil {
		log.Fatal(err)
	}
	options := finalizer.Options[*corev1.ServiceAccount]{Blockers: []finalizer.Blocker[*corev1.ServiceAccount]{pods.Blocker()}}
	if _, err := controllerruntime.AddGuard(ctx, mgr, &corev1.ServiceAccount{}, "example.com/in-use", options); err != nil {
		log.Fatal(err)
	}
}

func ExampleAddSyncer() {
	var config, lowerConfig *rest.Config // Yours.
	mgr, err := controllerruntime.NewManager(config, manager.Options{})
	if err != nil {
		log.Fatal(err)
	}
	lower, err := controllerruntime.NewCluster(lowerConfig)
	if err != nil {
		log.Fatal(err)
	}
	options := syncer.Options{Owner: "edge-1", Nodes: []string{"virtual-edge-1"}, Classes: map[string]string{"edge": "ssd"}}
	if _, err := controllerruntime.AddSyncer(context.Background(), mgr, lower, options); err != nil {
		log.Fatal(err)
	}
}

// The reconciler runs the guard itself, so that its other work waits until the object has the finalizer.
func Example_guardInYourReconciler() {
	var config *rest.Config // Yours.
	mgr, err := controllerruntime.NewManager(config, manager.Options{})
	if err != nil {
		log.Fatal(err)
	}
	guard, err := finalizer.New("example.com/in-use", finalizer.PatchWith[*corev1.ServiceAccount](mgr.GetClient().Patch, client.RawPatch),
		finalizer.Options[*corev1.ServiceAccount]{Recorder: finalizer.EventsV1(mgr.GetEventRecorder("example.com/operator"))})
	if err != nil {
		log.Fatal(err)
	}
	var work reconcile.ObjectReconciler[*corev1.ServiceAccount] // Yours.
	reconciler := reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		account := &corev1.ServiceAccount{}
		if err := mgr.GetClient().Get(ctx, request.NamespacedName, account); err != nil {
			if apierrors.IsNotFound(err) {
				guard.Forget(toolscache.ObjectName(request.NamespacedName))
			}
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		account, outcome, err := guard.Step(ctx, account)
		if err != nil || outcome.State != finalizer.Protected {
			return reconcile.Result{RequeueAfter: outcome.RetryAfter}, err
		}
		return work.Reconcile(ctx, account)
	})
	err = builder.ControllerManagedBy(mgr).
		For(&corev1.ServiceAccount{}).
		WatchesRawSource(source.Func(finalizer.Source[reconcile.Request](guard))).
		Complete(reconciler)
	if err != nil {
		log.Fatal(err)
	}
}
