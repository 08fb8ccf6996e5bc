package syncer_test

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// The tests here hold back or break a watch.

func newStandInAdmins(t *testing.T) (upper, lower admin) {
	up, _ := newCluster(t, syncer.StandInDriver, storagev1.VolumeBindingImmediate)
	down, _ := newCluster(t, driver, storagev1.VolumeBindingImmediate)
	return admin{t, up}, admin{t, down}
}

func (a admin) createCustom(plural string, obj fakecluster.Object) {
	client := a.Client("admin").Dynamic().Resource(fakecluster.SnapshotAPI.WithResource(plural)).Namespace(obj.GetNamespace())
	_, err := client.Create(a.Context(), fakecluster.Unstructured(obj), metav1.CreateOptions{})
	a.done(err)
}

// The binder writes the volume first and the claim second. A claim that is deleted in between never names the volume.
func TestVolumeIsLookedAtAgainWhenAClaimThatNeverNamedItGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newStandInAdmins(t)
		up := connect(upper.Cluster)
		above := up.Client.(*fakecluster.Client)
		serve(t, up, connect(lower.Cluster), validOptions())
		volume := upper.addClaim("first", "disks", "")
		upper.patchVolume(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		upper.deleteClaim("first")

		upper.Pause(fakecluster.Binder)
		upper.addClaim("second", "unserved", "")
		upper.patchVolume(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Delete","claimRef":{"name":"second","uid":"`+string(upper.Claim("default", "second").UID)+`"}}}`)
		above.HoldWatches(fakecluster.Claims)
		upper.deleteClaim("second")
		upper.Resume(fakecluster.Binder)
		settle()

		above.ReleaseWatches(fakecluster.Claims)
		settle()
		upper.wantEvent("Orphaned", "")
	})
}

func TestRelistDoesNotRelayAnOldWarningOfABoundClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newStandInAdmins(t)
		_, stop := servePair(upper, lower, validOptions())
		upper.addClaim("db", "disks", "")
		stop()

		events := lower.Client("admin").CoreV1().Events("default")
		warning, err := events.Create(t.Context(), &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: "db.1"},
			InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: "default", Name: "db", UID: lower.Claim("default", "db").UID},
			Type:           corev1.EventTypeWarning, Reason: "VolumeResizeFailed", Count: 1,
		}, metav1.CreateOptions{})
		must(t, err)
		down := connect(lower.Cluster)
		serve(t, connect(upper.Cluster), down, validOptions())
		settle()

		down.Client.(*fakecluster.Client).BreakWatches(fakecluster.Events)
		settle()
		if relayed, _ := upper.findEvent(warning.Reason, ""); relayed {
			t.Fatal("the warning was relayed, though it has not recurred since the start")
		}
		warning.Count++
		_, err = events.Update(t.Context(), warning, metav1.UpdateOptions{})
		lower.done(err)
		upper.wantEvent(warning.Reason, "")
	})
}

func TestSnapshotIsTakenOnceTheInformerShowsItsClaimBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newStandInAdmins(t)
		withSnapshots := func(a admin, driver string) syncer.Cluster {
			a.createCustom(fakecluster.SnapshotClasses,
				&fakecluster.SnapshotClass{ObjectMeta: metav1.ObjectMeta{Name: "disks"}, Driver: driver, Policy: corev1.PersistentVolumeReclaimDelete})
			c := connect(a.Cluster)
			c.Dynamic = c.Client.(*fakecluster.Client).Dynamic()
			return c
		}
		up, options := withSnapshots(upper, syncer.StandInDriver), validOptions()
		options.SnapshotClasses = map[string]string{"disks": "disks"}
		serve(t, up, withSnapshots(lower, driver), options)
		above := up.Client.(*fakecluster.Client)

		upper.Pause(fakecluster.Binder)
		upper.addClaim("db", "disks", "")
		above.HoldWatches(fakecluster.Claims)
		upper.Resume(fakecluster.Binder)
		snapshot := &fakecluster.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "nightly"}}
		snapshot.Spec.Source.Claim, snapshot.Spec.Class = "db", "disks"
		upper.createCustom(fakecluster.Snapshots, snapshot)
		if got := len(upper.Contents()); got != 1 {
			t.Fatalf("got %d upper contents, want 1", got)
		}

		above.ReleaseWatches(fakecluster.Claims)
		settle()
		if got := upper.VolumeSnapshot("default", "nightly").Status; !got.Ready {
			t.Errorf("got status %+v, want it ready", got)
		}
	})
}
