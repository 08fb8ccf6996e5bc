package harness_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tandem/tandem/test/harness"
)

// It runs alone, and so has the shared cluster to itself.
func TestRestoreTakesObjectsAndVersionsBackAndTheProvisionerGoesOn(t *testing.T) {
	n := tenant{t, cluster.Namespace(t)}
	_, err := cluster.Client.StorageV1().StorageClasses().Create(t.Context(),
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: n.name}, Provisioner: harness.Driver}, metav1.CreateOptions{})
	must(t, err)
	anyway := func(*claim) bool { return true }
	n.create(n.claim("before"))
	before := n.await("before", "a disk", anyway)
	snapshot, err := cluster.SnapshotEtcd(t.Context())
	must(t, err)
	for range 200 { // More writes than the restored cluster will get.
		_, err := cluster.Client.CoreV1().ConfigMaps(n.name).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"}}, metav1.CreateOptions{})
		must(t, err)
	}
	n.create(n.claim("forgotten"))
	forgotten := n.await("forgotten", "a disk", anyway)

	must(t, cluster.RestoreEtcd(t.Context(), snapshot))
	if uid := n.await("before", "the restored claim", anyway).UID; uid != before.UID {
		t.Errorf("the restored volume has UID %s, want %s", uid, before.UID)
	}
	if _, err := cluster.Client.CoreV1().PersistentVolumes().Get(t.Context(), forgotten.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("reading a volume made after the snapshot gave %v, want NotFound", err)
	}
	n.create(n.claim("after"))
	after := n.await("after", "a disk", anyway)
	if order, err := resourceversion.CompareResourceVersion(after.ResourceVersion, forgotten.ResourceVersion); err != nil || order >= 0 {
		t.Errorf("version %s follows %s across the restore (%v), want a lower one", after.ResourceVersion, forgotten.ResourceVersion, err)
	}
	if disks := storage.Disks(n.name); len(disks) != 3 {
		t.Errorf("want all three disks, got %v", disks)
	}
}
