package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
	"github.com/tandem/tandem/finalizer"
)

const inUse = "quota.example.com/in-use"

// addGuard holds each claim's quota while bindings refer to it, then marks the claim and lets the quota go.
func addGuard(ctx context.Context, mgr manager.Manager, claims *kind[*quotav1.QuotaClaim]) error {
	bindings, err := newBindings(ctx, mgr)
	if err != nil {
		return err
	}
	guard, err := finalizer.New(inUse, finalizer.PatchWith[*corev1.ResourceQuota](mgr.GetClient().Patch, client.RawPatch),
		finalizer.Options[*corev1.ResourceQuota]{
			Selector: isClaimed,
			Blockers: []finalizer.Blocker[*corev1.ResourceQuota]{bindings.Blocker()},
			Cleanups: []finalizer.Cleanup[*corev1.ResourceQuota]{{
				Name: "mark the claim",
				Run: func(ctx context.Context, quota *corev1.ResourceQuota) (time.Duration, error) {
					return 0, markDeleted(ctx, claims, quota)
				},
			}},
			Recorder: finalizer.EventsV1(mgr.GetEventRecorder("quota.example.com/operator")),
		})
	if err != nil {
		return err
	}
	informer, err := mgr.GetCache().GetInformer(ctx, &corev1.ResourceQuota{})
	if err != nil {
		return fmt.Errorf("get the informer for quotas: %w", err)
	}
	controller, err := finalizer.NewController(guard, informer, finalizer.ControllerOptions{QueueName: "quota-finalizer"})
	if err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(controller.Run))
}

func newBindings(ctx context.Context, mgr manager.Manager) (*finalizer.References[*corev1.ResourceQuota], error) {
	informer, err := mgr.GetCache().GetInformer(ctx, &quotav1.QuotaBinding{})
	if err != nil {
		return nil, fmt.Errorf("get the informer for bindings: %w", err)
	}
	// The API reader, because the manager's client reads the cache, and a cache may not call a quota free.
	list := func(ctx context.Context, namespace string, o metav1.ListOptions) (runtime.Object, error) {
		page := &quotav1.QuotaBindingList{}
		return page, mgr.GetAPIReader().List(ctx, page, client.InNamespace(namespace), client.Limit(o.Limit), client.Continue(o.Continue))
	}
	quotaOf := func(binding *quotav1.QuotaBinding) []cache.ObjectName {
		return []cache.ObjectName{{Namespace: binding.Namespace, Name: binding.Spec.QuotaName}}
	}
	return finalizer.NewReferences[*corev1.ResourceQuota](informer, list, quotaOf, finalizer.ReferencesOptions{})
}

func isClaimed(quota *corev1.ResourceQuota) bool {
	owner := metav1.GetControllerOfNoCopy(quota)
	return owner != nil && owner.APIVersion == quotav1.GroupVersion.String() && owner.Kind == claimKind
}

// markDeleted is safe to repeat, and leaves a later claim of the same name alone.
func markDeleted(ctx context.Context, claims *kind[*quotav1.QuotaClaim], quota *corev1.ResourceQuota) error {
	claim, err := claims.get(client.ObjectKeyFromObject(quota))
	if err != nil || !metav1.IsControlledBy(quota, claim) || claim.Status.Phase == quotav1.Deleted {
		return client.IgnoreNotFound(err)
	}
	claim.Status = quotav1.QuotaClaimStatus{Phase: quotav1.Deleted}
	return client.IgnoreNotFound(claims.updateStatus(ctx, claim))
}
