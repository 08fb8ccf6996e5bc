package contract

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

var namespaceCases = []behaviour{
	{"a terminating namespace takes nothing new, and goes after its contents", func(w *world) {
		w.addClaim("free")
		w.addClaim("held", func(c *claim) { c.Finalizers = []string{hold} })
		w.namespaces.delete(w.namespace)
		harness.Eventually(w, "a create to be refused", func() error {
			_, err := w.claims.Create(w.ctx, w.newClaim("new"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if apierrors.IsForbidden(err) && apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				return nil
			}
			return errors.Join(errors.New("it is not Forbidden for that cause"), err)
		})
		w.claims.awaitGone("free")
		w.claims.await("held", "to be terminating", func(c *claim) bool { return c.DeletionTimestamp != nil })
		same(w, "phase", w.namespaces.get(w.namespace).Status.Phase, corev1.NamespaceTerminating)
		w.claims.patch("held", `{"metadata":{"finalizers":null}}`)
		w.namespaces.awaitGone(w.namespace)
	}},
	{"a create in a missing namespace names the namespace", func(w *world) {
		_, err := w.client.CoreV1().PersistentVolumeClaims("missing").Create(w.ctx, w.newClaim("db"), metav1.CreateOptions{})
		var status *apierrors.StatusError
		if !errors.As(err, &status) || !apierrors.IsNotFound(err) {
			w.Fatalf("got %v, want NotFound", err)
		}
		same(w, "details", status.ErrStatus.Details, &metav1.StatusDetails{Kind: "namespaces", Name: "missing"})
	}},
	{"the system namespaces exist for good", func(w *world) {
		for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem} {
			namespace := w.namespaces.get(name)
			same(w, "has a UID", namespace.UID != "", true)
			same(w, "phase", namespace.Status.Phase, corev1.NamespaceActive)
			same(w, "labels", namespace.Labels, map[string]string{corev1.LabelMetadataName: name})
			w.refused("delete", w.namespaces.Delete(w.ctx, name, metav1.DeleteOptions{}), metav1.StatusReasonForbidden)
		}
	}},
}
