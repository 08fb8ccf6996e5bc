package snapshot

// A restore is Bound only once it is filled. Until then it is as any Pending claim.

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// addPendingRestore returns once the claim copy has its lower claim and its placeholder.
func (f *fixture) addPendingRestore(r *running) {
	f.Helper()
	f.up.addClaim("copy", from("monday"))
	f.down.awaitCount(pods, 1)
	r.assertPodWaits(f.id, "copy")
	equal(f, "the claim's volume", f.up.get(claims, "copy").text("spec.volumeName"), "")
}

func TestRestoreIsBoundOnlyOnceItIsFilledAndKeepsItsSnapshotUntilThen(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	monday := f.takeWaiting()
	f.addPendingRestore(r)
	f.up.startDeleting(snapshots, "monday")
	f.letTimePass()
	monday.assertIntact()
	equal(t, "the claim's phase", f.up.get(claims, "copy").text("status.phase"), "Pending")

	r.assertPodGets(f.down, "copy", "before")
	monday.awaitDestroyed()
	f.awaitNothingLeft()
	f.down.awaitCount(pods, 0)
}

// A populator has a claim of its own filled, points that claim's volume at the user's, and deletes its own.
func TestClaimThatAPopulatorRestoresWithNoPodGetsTheData(t *testing.T) {
	f := setUp(t, classes{waits: true}, classes{waits: true})
	r := f.start()
	f.up.addClaim("db", selectedFor(f.id))
	f.down.consume("db")
	f.takeOf("db", "monday")
	f.up.addClaim("users", func(c *pvc) {
		c.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("example.com"), Kind: "Seed", Name: "monday"}
	})
	f.up.create(pods, "app", `"spec":{"nodeSelector":{%q:%q},"containers":[{"name":"app","image":"app"}],
		"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":"users"}}]}`, corev1.LabelHostname, f.id)
	users := f.up.await(claims, "users", "to get a node", func(o object) bool { return o.GetAnnotations()[selectedNode] != "" })

	f.up.addClaim("prime", from("monday"), selectedFor(f.id))
	f.down.letFill("prime")
	volume := f.up.awaitBound("prime").text("spec.volumeName")
	f.up.patch(volumes, volume, `{"spec":{"claimRef":{"name":"users","uid":%q,"resourceVersion":null}}}`, users.GetUID())
	f.up.awaitBound("users")
	f.up.remove(claims, "prime")

	f.up.awaitField(pods, "app", "spec.nodeName", f.id)
	r.assertPodGets(f.down, "users", "before")
	equal(t, "a loss is reported", f.up.said("users", "no empty disk"), false)
	equal(t, "disks made", lower.storage.Made(f.id), 2)
}

func TestClaimWithAMappedSnapshotIsBoundOnlyOnceItIsFilled(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	f.options.MapDataSource = func(_ context.Context, _ *pvc, source corev1.TypedObjectReference) (corev1.TypedObjectReference, error) {
		source.Name = "image"
		return source, nil
	}
	f.down.addClaim("golden")
	f.down.consume("golden")
	f.down.write("golden", "golden")
	f.down.addSnapshot("image", "golden")
	f.down.awaitReady("image")
	r := f.start()
	f.addPendingRestore(r)
	r.assertPodGets(f.down, "copy", "golden")
}

// The binder gives a claim any free volume that fits, whatever its data source.
func TestRestoreGetsNoLowerClaimWhileTheBinderHasAVolumeForIt(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	f.take()
	f.addFreeVolume()
	r.stop() // The next one has seen the volume before it looks at the claim.
	f.up.addClaim("copy", from("monday"))
	r = f.start()
	f.up.awaitEvent("copy", "Unservable", "to a lower volume that exists")
	equal(t, "the claim's phase", f.up.get(claims, "copy").text("status.phase"), "Pending")
	equal(t, "lower claims", len(f.down.list(claims)), 1)
	f.down.remove(volumes, f.id)
	r.assertPodGets(f.down, "copy", "before")
}

func TestRestoreThatGetsAFreeVolumeAllTheSameStaysPending(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	f.takeWaiting()
	f.addPendingRestore(r)
	f.misfill()
	f.up.awaitEvent("copy", "Unservable", "may have other data than its source")
	equal(t, "the claim's phase", f.up.get(claims, "copy").text("status.phase"), "Pending")
}

// misfill does what the lower scheduler does for a pod of the claim copy, if a volume is free.
func (f *fixture) misfill() {
	f.Helper()
	f.addFreeVolume()
	f.down.patch(volumes, f.id, `{"metadata":{"annotations":{"pv.kubernetes.io/bound-by-controller":"yes"}},
		"spec":{"claimRef":{"namespace":%q,"name":"copy","uid":%q}}}`, f.id, f.down.get(claims, "copy").GetUID())
}

func TestPendingRestoreGoesOnAfterItsLowerSnapshotWasDeleted(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	f.takeWaiting()
	f.addPendingRestore(r)
	f.down.startDeleting(snapshots, f.down.list(snapshots)[0].GetName())
	f.up.awaitEvent("monday", "DeletedBelow", "delete that lower claim, which is made again")
	f.down.remove(claims, "copy")
	r.assertPodGets(f.down, "copy", "before")
}

// retake creates the lower snapshot again from its manifest, and so of the source's present data.
func (f *fixture) retake() {
	f.Helper()
	snapshot := f.down.list(snapshots)[0]
	f.down.startDeleting(snapshots, snapshot.GetName())
	f.down.patch(snapshots, snapshot.GetName(), `{"metadata":{"finalizers":null}}`)
	f.down.restore(snapshots, snapshot, snapshot.GetName(), "")
	f.down.awaitReady(snapshot.GetName())
}

func TestPendingRestoreIsNotBoundToACopyOfALowerSnapshotThatWasTakenAgain(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	f.takeWaiting()
	f.addPendingRestore(r)
	r.stop()
	f.retake()
	f.down.letFill("copy")
	f.down.assertHolds("copy", "after")

	r = f.start()
	f.up.awaitEvent("copy", "Unservable", "may have other data than its source")
	r.assertPodWaits(f.id, "copy")
	equal(t, "the claim's phase", f.up.get(claims, "copy").text("status.phase"), "Pending")
}

func TestFilledVolumeThatIsReservedForItsNextClaimKeepsItsDisk(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	f.takeWaiting()
	f.up.addClaim("copy", from("monday"))
	r.assertPodGets(f.down, "copy", "before")
	volume := f.up.awaitBound("copy").text("spec.volumeName")
	f.up.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	f.up.remove(claims, "copy")
	f.down.awaitCount(claims, 1)

	f.reserve(volume, f.id, "renamed")
	f.up.awaitField(volumes, volume, "status.phase", "Available")
	f.up.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
	f.letTimePass()
	f.up.addClaim("renamed", toVolume(volume))
	r.assertPodGets(f.down, "renamed", "before")
}
