package main

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/adapters/controllerruntime/metrics"
	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
	"github.com/tandem/tandem/finalizer"
)

const inUse = "quota.example.com/in-use"

// addGuard holds each claim's quota while bindings refer to it, then marks the claim and lets the quota go.
func addGuard(ctx context.Context, mgr manager.Manager, registry prometheus.Registerer) error {
	bindings, err := controllerruntime.NewReferences[*corev1.ResourceQuota](ctx, mgr, &quotav1.QuotaBinding{}, quotaOf,
		finalizer.ReferencesOptions{SameNamespace: true})
	if err != nil {
		return err
	}
	guard, err := controllerruntime.AddGuard(ctx, mgr, &corev1.ResourceQuota{}, inUse, finalizer.Options[*corev1.ResourceQuota]{
		Selector: isClaimed,
		Blockers: []finalizer.Blocker[*corev1.ResourceQuota]{bindings.Blocker()},
		Cleanups: []finalizer.Cleanup[*corev1.ResourceQuota]{{
			Name: "mark the claim",
			Run: func(ctx context.Context, quota *corev1.ResourceQuota) (time.Duration, error) {
				return 0, markDeleted(ctx, mgr.GetClient(), quota)
			},
		}},
	})
	if err != nil {
		return err
	}
	return errors.Join(registry.Register(metrics.Guard(guard.Stats, nil)), registry.Register(metrics.References(bindings.Stats, nil)))
}

func quotaOf(binding *quotav1.QuotaBinding) []cache.ObjectName {
	return []cache.ObjectName{{Namespace: binding.Namespace, Name: binding.Spec.QuotaName}}
}

func isClaimed(quota *corev1.ResourceQuota) bool {
	owner := metav1.GetControllerOfNoCopy(quota)
	return owner != nil && owner.APIVersion == quotav1.GroupVersion.String() && owner.Kind == claimKind
}

// markDeleted is safe to repeat, and leaves a later claim of the same name alone.
func markDeleted(ctx context.Context, c client.Client, quota *corev1.ResourceQuota) error {
	claim := &quotav1.QuotaClaim{}
	err := c.Get(ctx, client.ObjectKeyFromObject(quota), claim)
	if err != nil || !metav1.IsControlledBy(quota, claim) || claim.Status.Phase == quotav1.Deleted {
		return client.IgnoreNotFound(err)
	}
	claim.Status = quotav1.QuotaClaimStatus{Phase: quotav1.Deleted}
	return client.IgnoreNotFound(c.Status().Update(ctx, claim))
}
