package placement

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// These tests write the lower reports themselves, and show that the room is what the lower scheduler would go by.

// serveFromOwnDriver serves the fixture's class from a lower class whose driver has the scheduler heed its reports.
func (l *link) serveFromOwnDriver() (name string) {
	f := l.f
	f.Helper()
	name = f.id + "-own"
	need(l.lower.Client.StorageV1().CSIDrivers().Create(f.Context(), &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)},
	}, metav1.CreateOptions{}))(f)
	f.addClass(l.lower, name, name, nil)
	l.options.Classes[f.id], l.options.Patience = name, shortPatience
	return name
}

func TestRoomOfADeletedNodeIsNotShown(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	class := l.serveFromOwnDriver()
	l.options.Placeholder = nil // So that nothing but the room keeps the claim from being Bound.
	l.addTaintedNode()
	f.report(untracked, class, map[string]string{corev1.LabelHostname: f.id}, "100Gi")
	f.report(untracked, class, map[string]string{corev1.LabelHostname: lowerNodes[0]}, "1Gi")
	l.start().awaitRoom("100Gi", "101Gi")

	f.must(untracked.Client.CoreV1().Nodes().Delete(f.Context(), f.id, metav1.DeleteOptions{}))
	l.awaitRoom("1Gi", "1Gi")
	l.awaitProbes() // By now the scheduler has the figure too.
	f.addClaim("data", sized("50Gi"))
	f.addPod("db", "data")
	f.awaitEvent("db", "FailedScheduling", "did not have enough free storage")
	f.check("the claim", is(f.claimIn(upper, "data").Status.Phase, corev1.ClaimPending))
}

func TestThinPoolIsServedIfTheLowerSchedulerIgnoresItsReport(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	f.report(untracked, f.id, nil, "0")
	l.start().awaitRoom(ample, ample)
	f.addPodWithClaims("db", "data")
	f.awaitScheduled("db", l)
}

func TestRoomFollowsWhetherTheLowerSchedulerHeedsReports(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	name, storage := l.serveFromOwnDriver(), untracked.Client.StorageV1()
	heed := func(value string) {
		patch := []byte(`{"spec":{"storageCapacity":` + value + `}}`)
		need(storage.CSIDrivers().Patch(f.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))(f)
	}
	l.start().awaitRoom("0", "0")
	f.report(untracked, name, nil, "5Gi")
	l.awaitRoom("5Gi", "5Gi")
	heed("false")
	l.awaitRoom(ample, ample)
	heed("true")
	l.awaitRoom("5Gi", "5Gi")

	t.Log("A class that binds at once is provisioned whatever is reported.")
	f.must(storage.StorageClasses().Delete(f.Context(), name, metav1.DeleteOptions{}))
	immediate := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: name}
	need(storage.StorageClasses().Create(f.Context(), immediate, metav1.CreateOptions{}))(f)
	l.awaitProbes()
	l.awaitRoom(ample, ample)
}
