package controllerruntime_test

import (
	"context"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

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
