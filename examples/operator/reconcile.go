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
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
)

const claimKind = "QuotaClaim"

// reconciler gives each claim its quota. It is written as for the stock client, and knows nothing of Tandem.
type reconciler struct{ client.Client }

// watches has events of either kind enqueue their own key, which a claim and its quota share. Owns would miss a
// stranger's quota that takes a claim's name.
func watches(mgr manager.Manager) *builder.Builder {
	return builder.ControllerManagedBy(mgr).For(&quotav1.QuotaClaim{}).Watches(&corev1.ResourceQuota{}, &handler.EnqueueRequestForObject{})
}

// Reconcile does all that a claim needs in one call, since none of its writes leads to another.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// The quota is read first. Its claim is marked before it goes, so if it is gone now, the claim read next says so.
	quota, claim := &corev1.ResourceQuota{}, &quotav1.QuotaClaim{}
	err := r.Get(ctx, req.NamespacedName, quota)
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing {
		return reconcile.Result{}, err
	}
	if err = r.Get(ctx, req.NamespacedName, claim); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if claim.DeletionTimestamp != nil || claim.Status.Phase == quotav1.Deleted {
		return reconcile.Result{}, nil
	}

	status := quotav1.QuotaClaimStatus{Phase: quotav1.Ready}
	switch {
	case missing:
		err = r.Create(ctx, newQuota(claim))
	case !metav1.IsControlledBy(quota, claim):
		status = refused(fmt.Sprintf("ResourceQuota %s already exists and is not this claim's: delete it, or use another name", req))
	case !equality.Semantic.DeepEqual(quota.Spec.Hard, claim.Spec.Hard):
		quota.Spec.Hard = claim.Spec.Hard.DeepCopy()
		err = r.Update(ctx, quota)
	}
	if apierrors.IsInvalid(err) {
		status, err = refused(err.Error()), nil
	}
	if err != nil || claim.Status == status {
		return reconcile.Result{}, err
	}
	claim.Status = status
	return reconcile.Result{}, r.Status().Update(ctx, claim)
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
