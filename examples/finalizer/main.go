// Command finalizer shows both uses of a guard on a cluster in memory. A ResourceQuota cannot go while a binding in any
// namespace refers to it, and before it goes, the claim that it came from is told.
//
// Config maps stand in for the custom resources that bindings and claims would be.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/finalizer"
)

const (
	finalizerName = "example.com/quota"
	claimLabel    = "example.com/claim"
)

type quota = *corev1.ResourceQuota

func main() {
	if err := tellStory(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// guardQuotas is all that a host writes. It runs until ctx is done.
func guardQuotas(ctx context.Context, client kubernetes.Interface, recorder record.EventRecorder) error {
	factory := informers.NewSharedInformerFactory(client, 0)
	listBindings := func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().ConfigMaps(namespace).List(ctx, options)
	}
	bindings, err := finalizer.NewReferences[quota](factory.Core().V1().ConfigMaps().Informer(), listBindings, quotasOf,
		finalizer.ReferencesOptions{Kind: "binding"})
	if err != nil {
		return err
	}
	guard, err := finalizer.New(finalizerName, finalizer.PatchNamespaced(client.CoreV1().ResourceQuotas), finalizer.Options[quota]{
		Selector: func(q quota) bool { return q.Labels[claimLabel] != "" },
		Blockers: []finalizer.Blocker[quota]{bindings.Blocker()},
		Cleanups: []finalizer.Cleanup[quota]{{Name: "tell the claim", Run: func(ctx context.Context, q quota) (time.Duration, error) {
			return 0, tellClaim(ctx, client, q)
		}}},
		Recorder: recorder,
	})
	if err != nil {
		return err
	}
	controller, err := finalizer.NewController(guard, factory.Core().V1().ResourceQuotas().Informer(), finalizer.ControllerOptions{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer factory.Shutdown()
	defer cancel()
	factory.Start(ctx.Done())
	return controller.Run(ctx)
}

func quotasOf(binding *corev1.ConfigMap) []cache.ObjectName {
	if binding.Data["quotaName"] == "" {
		return nil
	}
	return []cache.ObjectName{{Namespace: binding.Data["quotaNamespace"], Name: binding.Data["quotaName"]}}
}

func tellClaim(ctx context.Context, client kubernetes.Interface, q quota) error {
	claim := q.Labels[claimLabel]
	if claim == "" { // The label was removed after the quota got its finalizer.
		return nil
	}
	patch := []byte(`{"data":{"status":"Deleted","reason":"its quota was deleted"}}`)
	_, err := client.CoreV1().ConfigMaps(q.Namespace).Patch(ctx, claim, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
