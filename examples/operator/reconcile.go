package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
)

const claimKind = "QuotaClaim"

// reconciler gives each claim its quota. The two have one key, so an event of either enqueues that.
type reconciler struct {
	claims *kind[*quotav1.QuotaClaim]
	quotas *kind[*corev1.ResourceQuota]
}

func addReconciler(mgr manager.Manager, claims *kind[*quotav1.QuotaClaim], quotas *kind[*corev1.ResourceQuota]) error {
	return builder.ControllerManagedBy(mgr).Named("quotaclaim").
		WatchesRawSource(claims.events).
		WatchesRawSource(quotas.events).
		Complete(&reconciler{claims: claims, quotas: quotas})
}

// Reconcile does all that a claim needs in one call, since none of its writes leads to another.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// The quota is read first. Its claim is marked before it goes, so if it is gone now, the claim read next says so.
	quota, err := r.quotas.get(req.NamespacedName)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	claim, err := r.claims.get(req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if claim.DeletionTimestamp != nil || claim.Status.Phase == quotav1.Deleted {
		return reconcile.Result{}, nil
	}

	status := quotav1.QuotaClaimStatus{Phase: quotav1.Ready}
	switch {
	case quota == nil:
		err = r.quotas.create(ctx, newQuota(claim))
	case !metav1.IsControlledBy(quota, claim):
		status = refused(fmt.Sprintf("ResourceQuota %s already exists and is not this claim's: delete it, or use another name", req))
	case !equality.Semantic.DeepEqual(quota.Spec.Hard, claim.Spec.Hard):
		quota.Spec.Hard = claim.Spec.Hard.DeepCopy()
		err = r.quotas.update(ctx, quota)
	}
	if apierrors.IsInvalid(err) {
		status, err = refused(err.Error()), nil
	}
	if err != nil || claim.Status == status {
		return reconcile.Result{}, err
	}
	claim.Status = status
	return reconcile.Result{}, r.claims.updateStatus(ctx, claim)
}

func refused(message string) quotav1.QuotaClaimStatus {
	return quotav1.QuotaClaimStatus{Phase: quotav1.Refused, Message: message}
}

func newQuota(claim *quotav1.QuotaClaim) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: claim.Namespace,
			Name:      claim.Name,
			// The guard would add the finalizer, but with a second write, and too late for a quick delete.
			Finalizers: []string{inUse},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: quotav1.GroupVersion.String(), Kind: claimKind, Name: claim.Name, UID: claim.UID, Controller: new(true),
			}},
		},
		Spec: corev1.ResourceQuotaSpec{Hard: claim.Spec.Hard.DeepCopy()},
	}
}
