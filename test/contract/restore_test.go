package contract

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// checkRestore needs the cluster to itself.
func checkRestore(w *world) {
	w.addClass(waiting)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.namespace, Labels: map[string]string{corev1.LabelHostname: w.namespace}}}
	w.ok(failure(w.client.CoreV1().Nodes().Create(w.ctx, node, metav1.CreateOptions{})))
	before := w.addClaim("db")
	restore, err := w.snapshot()
	w.ok(err)

	_, v := w.bindOn("db", node.Name)
	w.ok(w.writeDisk(v, "db"))
	forgotten := w.addClaim("forgotten")
	for i := range 100 { // More writes than the restored cluster will get.
		forgotten = w.claims.patch("forgotten", fmt.Sprintf(`{"metadata":{"labels":{"n":"%d"}}}`, i))
	}
	w.ok(restore())

	after := w.claims.get("db")
	same(w, "the claim's UID", after.UID, before.UID)
	same(w, "the claim's version", after.ResourceVersion, before.ResourceVersion)
	w.refused("reading the later volume", failure(w.volumes.Get(w.ctx, v.Name, metav1.GetOptions{})), metav1.StatusReasonNotFound)
	w.diskHolds(v, "db")

	order, err := resourceversion.CompareResourceVersion(w.claims.patch("db", selectNode(node.Name)).ResourceVersion, forgotten.ResourceVersion)
	w.ok(err)
	same(w, "versions are used again", order < 0, true)
	_, again := w.bindOn("db", node.Name)
	same(w, "the disk that is provisioned again", again.Spec.CSI.VolumeHandle, v.Spec.CSI.VolumeHandle)
}
