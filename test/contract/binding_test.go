package contract

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
)

func sized(capacity string) func(*volume) {
	return func(v *volume) { v.Spec.Capacity = size(capacity) }
}

func deletable(v *volume) {
	v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
}

func provisionedElsewhere(v *volume) {
	v.Annotations = map[string]string{volumehelpers.AnnDynamicallyProvisioned: elsewhere}
}

func (w *world) addAvailable(changes ...func(*volume)) *volume {
	w.Helper()
	return w.awaitVolume(w.addVolume(changes...).Name, corev1.VolumeAvailable)
}

func selectNode(node string) string {
	return fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, volumehelpers.AnnSelectedNode, node)
}

// bindOn selects a node until the claim is bound, as a scheduler does. A provisioner takes off a node that it has not seen yet.
func (w *world) bindOn(name, node string) (*claim, *volume) {
	w.Helper()
	w.claims.await(name, "to be bound", func(c *claim) bool {
		if c.Annotations[volumehelpers.AnnSelectedNode] == "" {
			w.claims.patch(name, selectNode(node))
		}
		return c.Spec.VolumeName != ""
	})
	return w.awaitBound(name)
}

var bindingCases = []behaviour{
	{"a volume with a claim's UID is bound in separate steps", func(w *world) {
		created := w.addClaim("db")
		next := w.claims.watchAfter(created)
		name := w.addVolume(reservedFor(created), sized("3Gi"), func(v *volume) { v.Spec.StorageClassName = "ignored" }).Name
		_, named := next()
		same(w, "volumeName", named.Spec.VolumeName, name)
		same(w, "phase when it is named", named.Status.Phase, corev1.ClaimPending)
		same(w, "annotations", named.Annotations, map[string]string{volumehelpers.AnnBindCompleted: "yes", volumehelpers.AnnBoundByController: "yes"})
		v := w.awaitVolume(name, corev1.VolumeBound)
		same(w, "the volume was first", w.newer(named.ResourceVersion, v.ResourceVersion), true)
		same(w, "the volume's annotations", v.Annotations, nil)
		_, bound := next()
		same(w, "status", bound.Status, corev1.PersistentVolumeClaimStatus{
			Phase: corev1.ClaimBound, AccessModes: v.Spec.AccessModes, Capacity: size("3Gi"),
		})
	}},
	{"a volume reserved by name waits for that claim", func(w *world) {
		reserved := w.addAvailable(reservedFor(&claim{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "db"}}))
		w.addClaim("other")
		w.addClaim("db")
		c, v := w.awaitBound("db")
		same(w, "volume", v.Name, reserved.Name)
		same(w, "UID in claimRef", v.Spec.ClaimRef.UID, c.UID)
		same(w, "the other claim", w.claims.get("other").Status.Phase, corev1.ClaimPending)
	}},
	{"a reserved volume that does not fit is not bound", func(w *world) {
		c := w.addClaim("db")
		w.addVolume(reservedFor(c), sized("1Gi"))
		w.addVolume(reservedFor(c), func(v *volume) { v.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) })
		w.addVolume(reservedFor(c), func(v *volume) { v.Spec.AccessModes[0] = corev1.ReadOnlyMany })
		w.addVolume(reservedFor(c), func(v *volume) { v.Spec.VolumeAttributesClassName = new("gold") })
		w.settle()
		same(w, "volumeName", w.claims.get("db").Spec.VolumeName, "")
	}},
	{"a claim that names a volume waits for it, and takes it if it fits", func(w *world) {
		name := w.namespace + "-named"
		w.addClaim("large", func(c *claim) { c.Spec.VolumeName, c.Spec.Resources.Requests = name, size("3Gi") })
		w.addClaim("db", func(c *claim) { c.Spec.VolumeName = name })
		w.addVolume(func(v *volume) { v.Name = name })
		c, v := w.awaitBound("db")
		same(w, "claim's annotations", c.Annotations, map[string]string{volumehelpers.AnnBindCompleted: "yes"})
		same(w, "volume's annotations", v.Annotations, map[string]string{volumehelpers.AnnBoundByController: "yes"})
		same(w, "the large claim", w.claims.get("large").Status.Phase, corev1.ClaimPending)
	}},
	{"a claim takes the smallest free volume that fits", func(w *world) {
		w.addAvailable(sized("1Gi"))
		w.addAvailable(func(v *volume) { v.Spec.StorageClassName += "-other" })
		w.addAvailable(func(v *volume) { v.Spec.AccessModes[0] = corev1.ReadOnlyMany })
		w.addAvailable(sized("10Gi"))
		best := w.addAvailable(sized("3Gi"))
		marked := w.addAvailable(sized("10Gi"), func(v *volume) { v.Labels = map[string]string{"a": "b"} })
		w.addClaim("choosy", func(c *claim) { c.Spec.Selector = &metav1.LabelSelector{MatchLabels: marked.Labels} })
		w.addClaim("db")
		same(w, "with a selector", w.awaitClaim("choosy", corev1.ClaimBound).Spec.VolumeName, marked.Name)
		same(w, "without", w.awaitClaim("db", corev1.ClaimBound).Spec.VolumeName, best.Name)
	}},
	{"a claim takes a volume that comes later", func(w *world) {
		w.addClaim("db")
		w.settle()
		name := w.addVolume().Name
		same(w, "volumeName", w.awaitClaim("db", corev1.ClaimBound).Spec.VolumeName, name)
	}},
	{"a waiting class binds only a reserved volume, and provisions only for a node", func(w *world) {
		w.addClass(waiting, unserved)
		w.addAvailable()
		w.settle()
		created := w.addClaim("db")
		w.settle()
		same(w, "the waiting claim", w.claims.get("db"), created)
		w.claims.patch("db", selectNode("node"))
		c := w.claims.await("db", "to name its provisioner", func(c *claim) bool { return len(c.Annotations) > 1 })
		same(w, "annotations", c.Annotations, map[string]string{
			volumehelpers.AnnSelectedNode: "node", volumehelpers.AnnStorageProvisioner: elsewhere, volumehelpers.AnnBetaStorageProvisioner: elsewhere,
		})
		w.addPair("reserved")
	}},
	{"a Released volume is bound again only once its claimRef is cleared", func(w *world) {
		old, v := w.addPair("db")
		w.claims.delete("db")
		same(w, "UID in claimRef", w.awaitVolume(v.Name, corev1.VolumeReleased).Spec.ClaimRef.UID, old.UID)
		w.addClaim("db")
		w.settle()
		same(w, "the namesake", w.claims.get("db").Status.Phase, corev1.ClaimPending)
		w.volumes.patch(v.Name, `{"spec":{"claimRef":{"uid":null}}}`)
		same(w, "volumeName", w.awaitClaim("db", corev1.ClaimBound).Spec.VolumeName, v.Name)
		w.claims.delete("db")
		w.awaitVolume(v.Name, corev1.VolumeReleased)
		w.volumes.patch(v.Name, `{"spec":{"claimRef":null}}`)
		w.awaitVolume(v.Name, corev1.VolumeAvailable)
	}},
	{"with policy Delete a volume waits for its provisioner, or fails if it has none", func(w *world) {
		nfs := func(v *volume) {
			v.Spec.CSI, v.Spec.NFS = nil, &corev1.NFSVolumeSource{Server: "nfs.invalid", Path: "/"}
		}
		_, provisioned := w.addPair("provisioned", deletable, nfs, provisionedElsewhere)
		_, csi := w.addPair("csi", deletable)
		_, static := w.addPair("static", deletable, nfs)
		for _, name := range []string{"provisioned", "csi", "static"} {
			w.claims.delete(name)
		}
		w.awaitVolume(static.Name, corev1.VolumeFailed)
		w.settle()
		same(w, "with provisioned-by", w.volumes.get(provisioned.Name).Status.Phase, corev1.VolumeReleased)
		same(w, "with a CSI source", w.volumes.get(csi.Name).Status.Phase, corev1.VolumeReleased)
	}},
	{"the binder deletes a Released hostPath volume itself", func(w *world) {
		dir := w.tmpDir()
		_, v := w.addPair("db", deletable, func(v *volume) { v.Spec.CSI, v.Spec.HostPath = nil, &corev1.HostPathVolumeSource{Path: dir} })
		w.claims.delete("db")
		w.volumes.awaitGone(v.Name)
	}},
	{"a second volume for a bound claim is given up", func(w *world) {
		c, _ := w.addPair("db")
		w.awaitVolume(w.addVolume(reservedFor(c), deletable, provisionedElsewhere).Name, corev1.VolumeReleased)
		same(w, "claimRef", w.addAvailable(reservedFor(c)).Spec.ClaimRef, &corev1.ObjectReference{Namespace: c.Namespace, Name: c.Name})
	}},
	{"a claim marked bound without its volume is Lost until that comes", func(w *world) {
		name := w.namespace + "-late"
		c := w.addClaim("db", func(c *claim) {
			c.Spec.VolumeName, c.Annotations = name, map[string]string{volumehelpers.AnnBindCompleted: "yes"}
		})
		w.awaitClaim("db", corev1.ClaimLost)
		w.addVolume(reservedFor(c), func(v *volume) { v.Name = name })
		w.awaitBound("db")
	}},
	{"a claim whose volume goes to another is Lost", func(w *world) {
		_, v := w.addPair("db")
		w.volumes.patch(v.Name, `{"spec":{"claimRef":{"name":"other","uid":"other"}}}`)
		same(w, "status", w.awaitClaim("db", corev1.ClaimLost).Status, corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimLost})
	}},
	{"raising a volume's capacity leaves its claim alone", func(w *world) {
		c, v := w.addPair("db")
		w.volumes.patch(v.Name, `{"spec":{"capacity":{"storage":"5Gi"}}}`)
		w.claims.patch("db", labelPatch)
		w.settle()
		same(w, "status", w.claims.get("db").Status, c.Status)
	}},
}
