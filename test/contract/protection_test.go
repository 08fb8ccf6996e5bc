package contract

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	claimProtection  = "kubernetes.io/pvc-protection"
	volumeProtection = "kubernetes.io/pv-protection"
)

var protectionCases = []behaviour{
	{"a claim is held by a pod that has a node, until the pod is gone", func(w *world) {
		w.addClaim("db")
		w.addPod("unplaced", "", using("db"))
		w.addPod("placed", "node", using("db"))
		w.claims.delete("db")
		w.pods.delete("placed")
		w.settle()
		same(w, "the pod's grace period", w.pods.get("placed").DeletionGracePeriodSeconds, new(int64(30)))
		same(w, "finalizers", w.claims.get("db").Finalizers, []string{claimProtection})
		w.ok(w.pods.Delete(w.ctx, "placed", *metav1.NewDeleteOptions(0)))
		w.claims.awaitGone("db")
		w.pods.delete("unplaced")
		w.pods.awaitGone("unplaced")
	}},
	{"an ephemeral claim is held only by the pod that owns it", func(w *world) {
		source := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
			VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: w.newClaim("").Spec},
		}}
		// The claims come first, so that a real cluster does not make them.
		w.addClaim("owner-data")
		stranger := w.addClaim("stranger-data")
		owner := w.addPod("owner", "node", source)
		w.addPod("stranger", "node", source)
		owned := w.claims.get("owner-data")
		owned.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("Pod"))}
		w.claims.update(owned)

		next := w.claims.watchAfter(stranger)
		w.claims.delete(owned.Name)
		w.claims.delete(stranger.Name)
		next()
		kind, _ := next()
		same(w, "the stranger's claim", kind, watch.Deleted)
		w.settle()
		same(w, "the owner's claim", w.claims.get(owned.Name).UID, owned.UID)
	}},
	{"a Bound volume is held until its claim is gone", func(w *world) {
		_, v := w.addPair("db")
		w.volumes.delete(v.Name)
		w.settle()
		same(w, "phase", w.volumes.get(v.Name).Status.Phase, corev1.VolumeBound)
		w.claims.delete("db")
		w.volumes.awaitGone(v.Name)
	}},
	{"a volume that is forced out leaves its claim Lost", func(w *world) {
		_, v := w.addPair("db")
		w.volumes.delete(v.Name)
		w.volumes.patch(v.Name, `{"metadata":{"finalizers":null}}`)
		w.awaitClaim("db", corev1.ClaimLost)
	}},
	{"protection comes back to a live object", func(w *world) {
		c, v := w.addPair("db")
		w.claims.patch(c.Name, `{"metadata":{"finalizers":null}}`)
		w.volumes.patch(v.Name, `{"metadata":{"finalizers":null}}`)
		w.claims.await(c.Name, "to be protected", func(c *claim) bool { return len(c.Finalizers) == 1 })
		w.volumes.await(v.Name, "to be protected", func(v *volume) bool { return len(v.Finalizers) == 1 })
	}},
}
