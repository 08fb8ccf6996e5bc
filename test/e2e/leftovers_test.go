package e2e

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// sweep removes what a test has left in a cluster, by force. Each later syncer would otherwise list all of it, and
// resync it every second, which costs more than the tests themselves.
func (s side) sweep() {
	ctx, api, all := context.Background(), s.Client.CoreV1(), metav1.ListOptions{}
	now, free := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, []byte(`{"metadata":{"finalizers":null}}`)
	var errs []error
	note := func(err error) {
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	note(api.Pods(s.namespace).DeleteCollection(ctx, now, all))
	claims, err := api.PersistentVolumeClaims(s.namespace).List(ctx, all)
	note(err)
	volumes, err := api.PersistentVolumes().List(ctx, all)
	note(err)
	for _, claim := range claims.Items {
		note(api.PersistentVolumeClaims(s.namespace).Delete(ctx, claim.Name, now))
		_, err := api.PersistentVolumeClaims(s.namespace).Patch(ctx, claim.Name, types.MergePatchType, free, metav1.PatchOptions{})
		note(err)
	}
	for _, volume := range volumes.Items {
		if ref := volume.Spec.ClaimRef; ref != nil && ref.Namespace == s.namespace || strings.HasPrefix(volume.Spec.StorageClassName, s.namespace) {
			note(api.PersistentVolumes().Delete(ctx, volume.Name, now))
			_, err := api.PersistentVolumes().Patch(ctx, volume.Name, types.MergePatchType, free, metav1.PatchOptions{})
			note(err)
		}
	}
	note(api.Events(s.namespace).DeleteCollection(ctx, now, metav1.ListOptions{FieldSelector: "type=Warning"}))
	note(api.Nodes().Delete(ctx, s.namespace, now))
	note(s.Client.StorageV1().StorageClasses().Delete(ctx, s.namespace, now))
	if err := errors.Join(errs...); err != nil {
		s.t.Logf("leftovers: %v", err)
	}
}
