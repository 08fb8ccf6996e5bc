package harness_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/tandem/tandem/test/harness"
)

func TestSnapshotBecomesReadyOnReleaseAndRestoresItsMoment(t *testing.T) {
	n, ctx := newTenant(t, storagev1.StorageClass{}), t.Context()
	client := dynamic.NewForConfigOrDie(cluster.Config)
	snapshots := client.Resource(harness.SnapshotAPI.WithResource("volumesnapshots")).Namespace(n.name)
	create := func(in dynamic.ResourceInterface, kind, name, fields string) {
		t.Helper()
		var object unstructured.Unstructured
		must(t, object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},%s}`, harness.SnapshotAPI, kind, name, fields)))
		_, err := in.Create(ctx, &object, metav1.CreateOptions{})
		must(t, err)
	}
	awaitTaken := func(wantReady bool) {
		t.Helper()
		harness.Eventually(t, "the snapshot", func() error {
			snapshot, err := snapshots.Get(ctx, "monday", metav1.GetOptions{})
			must(t, err)
			size, _, _ := unstructured.NestedString(snapshot.Object, "status", "restoreSize")
			if ready, _, _ := unstructured.NestedBool(snapshot.Object, "status", "readyToUse"); size != "1Gi" || ready != wantReady {
				return fmt.Errorf("its status is %v", snapshot.Object["status"])
			}
			return nil
		})
	}
	n.create(n.claim("db"))
	file := filepath.Join(storage.Dir(n.bound("db")), "file")
	must(t, os.WriteFile(file, []byte("before"), 0o600))

	class := n.name + "-snapshots"
	create(client.Resource(harness.SnapshotAPI.WithResource("volumesnapshotclasses")), "VolumeSnapshotClass", class,
		fmt.Sprintf(`"driver":%q,"deletionPolicy":"Delete","parameters":{%q:%q}`, harness.Driver, harness.ParamHold, harness.HoldSnapshotting))
	create(snapshots, "VolumeSnapshot", "monday", fmt.Sprintf(`"spec":{"volumeSnapshotClassName":%q,"source":{"persistentVolumeClaimName":"db"}}`, class))
	awaitTaken(false)
	must(t, os.WriteFile(file, []byte("after"), 0o600))
	storage.Release(class)
	awaitTaken(true)

	restored := n.claim("restored")
	restored.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(harness.SnapshotAPI.Group), Kind: "VolumeSnapshot", Name: "monday"}
	n.create(restored)
	if data, err := os.ReadFile(filepath.Join(storage.Dir(n.bound("restored")), "file")); string(data) != "before" {
		t.Errorf("the restored disk holds %q, %v", data, err)
	}
	count := func() int { return len(storage.Snapshots(n.name)) }
	n.awaitCount("one snapshot", 1, count)
	must(t, snapshots.Delete(ctx, "monday", metav1.DeleteOptions{}))
	n.awaitCount("the snapshot to go", 0, count)
}
