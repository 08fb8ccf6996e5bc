package contract

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/test/harness"
)

// provision makes a claim, and writes its name to its disk.
func (w *world) provision(name string) (*claim, *volume) {
	w.Helper()
	w.addClaim(name)
	c, v := w.awaitBound(name)
	w.ok(w.writeDisk(v, name))
	return c, v
}

func (w *world) diskHolds(v *volume, want string) {
	w.Helper()
	if got, exists := w.readDisk(v); !exists || got != want {
		w.Errorf("the disk of %s: got %q, exists %t, want %q", v.Name, got, exists, want)
	}
}

func (w *world) diskIsGone(v *volume) {
	w.Helper()
	_, exists := w.readDisk(v)
	same(w, "the disk exists", exists, false)
}

func heldByProvisioner(v *volume) bool {
	return slices.Contains(v.Finalizers, volumehelpers.PVDeletionProtectionFinalizer)
}

var diskCases = []behaviour{
	{"a claim gets a disk, which goes with it", func(w *world) {
		w.addClass()
		c, v := w.provision("db")
		same(w, "name", v.Name, "pvc-"+string(c.UID))
		same(w, "provisioned-by", v.Annotations[volumehelpers.AnnDynamicallyProvisioned], harness.Driver)
		same(w, "driver", v.Spec.CSI.Driver, harness.Driver)
		same(w, "class", v.Spec.StorageClassName, w.namespace)
		same(w, "capacity", c.Status.Capacity, size("2Gi"))
		same(w, "is held by the provisioner", heldByProvisioner(v), true)
		w.diskHolds(v, "db")
		w.claims.delete("db")
		w.volumes.awaitGone(v.Name)
		w.diskIsGone(v)
	}},
	{"a claim waits for its class", func(w *world) {
		w.addClaim("db")
		w.settle()
		w.addClass()
		w.awaitBound("db")
	}},
	{"a waiting class provisions on the selected node", func(w *world) {
		w.addClass(waiting)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.namespace, Labels: map[string]string{corev1.LabelHostname: w.namespace}}}
		w.ok(failure(w.client.CoreV1().Nodes().Create(w.ctx, node, metav1.CreateOptions{})))
		w.addClaim("db")
		w.settle()
		same(w, "phase without a node", w.claims.patch("db", selectNode(node.Name)).Status.Phase, corev1.ClaimPending)
		_, v := w.bindOn("db", node.Name)
		same(w, "fits its node", volumehelpers.CheckNodeAffinity(v, node.Labels) == nil, true)
		same(w, "fits another", volumehelpers.CheckNodeAffinity(v, map[string]string{corev1.LabelHostname: "other"}) == nil, false)
	}},
	{"a class's Retain keeps the disk, even past its volume", func(w *world) {
		w.addClass(func(class *storagev1.StorageClass) { class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain) })
		_, v := w.provision("db")
		w.claims.delete("db")
		w.awaitVolume(v.Name, corev1.VolumeReleased)
		w.volumes.delete(v.Name)
		w.volumes.awaitGone(v.Name)
		w.diskHolds(v, "db")
	}},
	{"a volume's own policy decides, even after it is Released", func(w *world) {
		w.addClass()
		_, v := w.provision("db")
		w.volumes.patch(v.Name, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		w.volumes.await(v.Name, "to be let go", func(v *volume) bool { return !heldByProvisioner(v) })
		w.claims.delete("db")
		w.awaitVolume(v.Name, corev1.VolumeReleased)
		w.settle()
		w.diskHolds(v, "db")
		w.volumes.patch(v.Name, `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
		w.volumes.awaitGone(v.Name)
		w.diskIsGone(v)
	}},
	{"a volume deleted before its claim still takes its disk along", func(w *world) {
		w.addClass()
		_, v := w.provision("db")
		w.volumes.delete(v.Name)
		w.settle()
		w.diskHolds(v, "db")
		w.claims.delete("db")
		w.volumes.awaitGone(v.Name)
		w.diskIsGone(v)
	}},
	{"a volume made by hand with policy Delete destroys the disk that it names", func(w *world) {
		w.addClass()
		_, original := w.provision("db")
		c := w.addClaim("twin", func(c *claim) { c.Spec.StorageClassName = new("") })
		twin := w.addVolume(reservedFor(c), deletable, func(v *volume) { v.Spec.CSI = original.Spec.CSI })
		w.awaitBound("twin")
		w.claims.delete("twin")
		w.volumes.awaitGone(twin.Name)
		w.diskIsGone(original)
	}},
	{"a clone is a copy of its source", func(w *world) {
		w.addClass()
		_, source := w.provision("db")
		w.addClaim("clone", func(c *claim) {
			c.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "db"}
		})
		_, clone := w.awaitBound("clone")
		w.ok(w.writeDisk(source, "changed"))
		w.diskHolds(clone, "db")
	}},
	{"a selector or an unknown data source gets no empty disk", func(w *world) {
		w.addClass()
		w.addClaim("choosy", func(c *claim) { c.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}} })
		w.addClaim("restored", func(c *claim) {
			c.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("example.com"), Kind: "Backup", Name: "db"}
		})
		w.settle()
		same(w, "with a selector", w.claims.get("choosy").Spec.VolumeName, "")
		same(w, "with a data source", w.claims.get("restored").Spec.VolumeName, "")
	}},
	{"a resize shows as a condition, and then as capacity", func(w *world) {
		w.addClass(expandable)
		c, v := w.provision("db")
		next := w.claims.watchAfter(c)
		w.raiseRequest("db", "3Gi")
		resizing := false
		for c.Status.Capacity.Storage().String() != "3Gi" {
			resizing = resizing || len(c.Status.Conditions) == 1 && c.Status.Conditions[0].Type == corev1.PersistentVolumeClaimResizing
			_, c = next()
		}
		same(w, "was Resizing", resizing, true)
		same(w, "conditions", c.Status.Conditions, nil)
		same(w, "the volume's capacity", w.volumes.get(v.Name).Spec.Capacity, size("3Gi"))
		w.diskHolds(v, "db")
	}},
	{"an attribute class takes effect, and then cannot be unset", func(w *world) {
		if !w.modifiesVolumes {
			w.Skip("csi-resizer applies attribute classes from Kubernetes 1.34")
		}
		w.addClass()
		_, v := w.provision("db")
		w.claims.patch("db", `{"spec":{"volumeAttributesClassName":"gold"}}`)
		c := w.claims.await("db", "to be modified", func(c *claim) bool { return c.Status.CurrentVolumeAttributesClassName != nil })
		same(w, "the claim's", c.Status.CurrentVolumeAttributesClassName, new("gold"))
		same(w, "the volume's", w.volumes.get(v.Name).Spec.VolumeAttributesClassName, new("gold"))
		const unset = `{"spec":{"volumeAttributesClassName":null}}`
		w.refused("on the claim", w.claims.tryPatch("db", unset), metav1.StatusReasonInvalid)
		w.refused("on the volume", w.volumes.tryPatch(v.Name, unset), metav1.StatusReasonInvalid)
	}},
}
