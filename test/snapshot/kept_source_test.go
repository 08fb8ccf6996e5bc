package snapshot

import (
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func toVolume(name string) func(*pvc) { return func(c *pvc) { c.Spec.VolumeName = name } }

// retainUnfilled leaves a Released volume whose claim, copy, was deleted before a pod had it filled.
func (f *fixture) retainUnfilled(source func(*pvc)) (volume string) {
	f.Helper()
	f.up.addClaim("copy", source)
	volume = f.up.awaitBound("copy").text("spec.volumeName")
	f.up.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	f.up.remove(claims, "copy")
	f.down.awaitCount(claims, 1)
	return volume
}

// deleteSource deletes the source of the copy upstairs, waits until it is kept, and returns the file with its data.
func (f *fixture) deleteSource(name string, monday taken) (file string) {
	f.Helper()
	if name == "restore" {
		f.up.startDeleting(snapshots, "monday")
		f.up.awaitEvent("monday", "WaitingForLowerCluster", "is restored from it")
		return monday.dir + "/data"
	}
	cloned, file := f.up.get(claims, "db").text("spec.volumeName"), f.down.fileOf("db")
	f.up.remove(claims, "db")
	f.up.in(metav1.NamespaceDefault).awaitEvent(cloned, "WaitingForLowerCluster", "stays until its clone")
	return file
}

func podOf(namespace, claim string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "app"}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	return pod
}

// assertPodGets has a pod prepared for a claim, and reads the disk that the pod would get.
func (r *running) assertPodGets(below side, claim, want string) {
	r.t.Helper()
	var prepared *corev1.Pod
	harness.Eventually(r.t, "a pod to get claim "+claim, func() (err error) {
		prepared, err = r.PreparePod(r.t.Context(), podOf(below.namespace, claim))
		return err
	})
	name := prepared.Spec.Volumes[0].PersistentVolumeClaim.ClaimName
	below.consume(name)
	below.assertHolds(name, want)
}

// Policy Delete destroys nothing until a volume is Released. A filled volume survives the same steps.
func TestUnfilledVolumeThatIsReservedForItsNextClaimKeepsItsSource(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			r := f.start()
			monday := f.takeWaiting()
			f.down.write("db", "before")
			volume := f.retainUnfilled(source)
			file := f.deleteSource(name, monday)

			f.reserve(volume, f.id, "renamed")
			f.up.awaitField(volumes, volume, "status.phase", "Available")
			f.up.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
			f.letTimePass()
			equal(t, "the volume's phase", f.up.get(volumes, volume).text("status.phase"), "Available")
			if _, err := os.Stat(file); err != nil {
				t.Fatalf("the only data of volume %s: %v", volume, err)
			}

			f.up.addClaim("renamed", source, toVolume(volume))
			r.assertPodGets(f.down, "renamed", "before")
		})
	}
}

func TestFilledVolumeThatIsReservedForItsNextClaimKeepsItsDisk(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	f.takeWaiting()
	f.up.addClaim("copy", from("monday"))
	volume := f.up.awaitBound("copy").text("spec.volumeName")
	r.assertPodGets(f.down, "copy", "before")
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

// letTimePass takes another claim and its snapshot through their whole lives, which is longer than any one release.
func (f *fixture) letTimePass() {
	f.Helper()
	f.up.addClaim("other")
	f.down.consume("other")
	tuesday, file := f.takeOf("other", "tuesday"), f.down.fileOf("other")
	f.up.remove(snapshots, "tuesday")
	tuesday.awaitDestroyed()
	f.up.remove(claims, "other")
	awaitGone(f.T, file)
}

func TestSourceGoesOnceACopyThatWasFilledAndRenamedDuringAnOutageIsServed(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			r := f.start()
			monday := f.takeWaiting()
			f.down.write("db", "before")
			f.up.addClaim("copy", source)
			volume := f.up.awaitBound("copy").text("spec.volumeName")
			file := f.deleteSource(name, monday)
			harness.Eventually(t, "a pod to get the copy", func() error {
				_, err := r.PreparePod(t.Context(), podOf(f.id, "copy"))
				return err
			})
			r.stop()
			f.down.consume("copy")
			f.down.assertHolds("copy", "before")
			f.up.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
			f.up.remove(claims, "copy")
			f.reserve(volume, f.id, "renamed")
			f.up.addClaim("renamed", toVolume(volume))
			f.up.awaitBound("renamed")

			f.start().assertPodGets(f.down, "renamed", "before")
			awaitGone(t, file)
		})
	}
}

func TestSourceGoesWithTheRetainedVolumeThatKeptIt(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			r := f.start()
			monday := f.takeWaiting()
			volume := f.retainUnfilled(source)
			file := f.deleteSource(name, monday)
			r.stop()
			f.start()
			f.up.remove(volumes, volume)
			awaitGone(t, file)
		})
	}
}

// Neither claim of the copy exists any more, so only the volume's name tells an administrator what to delete.
func TestSourceNamesTheRetainedVolumeThatKeepsIt(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			f.start()
			monday := f.takeWaiting()
			volume := f.retainUnfilled(source)
			cloned := f.up.get(claims, "db").text("spec.volumeName")
			f.deleteSource(name, monday)
			if name == "restore" {
				f.up.awaitEvent("monday", "WaitingForLowerCluster", volume)
			} else {
				f.up.in(metav1.NamespaceDefault).awaitEvent(cloned, "WaitingForLowerCluster", volume)
			}
		})
	}
}

func TestDeletedNamespaceSaysWhyItsSnapshotStays(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	f.start()
	monday := f.takeWaiting()
	f.up.addClaim("copy", from("monday"))
	volume := f.up.awaitBound("copy").text("spec.volumeName")
	f.up.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	f.up.startDeleting(namespaces, f.id)
	f.up.awaitCount(claims, 0)
	f.up.awaitDeletion(contents, monday.content.GetName())
	f.up.in(metav1.NamespaceDefault).awaitEvent(monday.content.GetName(), "WaitingForLowerCluster", volume)
	monday.assertIntact()
	equal(t, "the namespace's phase", f.up.get(namespaces, f.id).text("status.phase"), "Terminating")
	f.up.remove(volumes, volume)
	monday.awaitDestroyed()
}

func TestUnfilledVolumeMovesToAnotherNamespaceWithItsSnapshot(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	monday := f.takeWaiting()
	volume := f.retainUnfilled(from("monday"))
	f.deleteSource("restore", monday)
	next := f.up.withNamespace(f.id + "-b")
	next.bringBack("moved", monday.handle(), "Delete")
	next.awaitReady("moved")
	f.reserve(volume, next.namespace, "copy")
	f.up.awaitCount(snapshots, 0)
	next.startDeleting(snapshots, "moved")
	next.awaitEvent("moved", "WaitingForLowerCluster", "is restored from it")
	next.addClaim("copy", from("moved"), ofClass(f.id), toVolume(volume))
	r.assertPodGets(f.down.in(next.namespace), "copy", "before")
	monday.awaitDestroyed()
}

func TestRestoreThatMovedWithItsSnapshotIsFilledAfterTheOldClusterIsDropped(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	monday := f.takeWaiting()
	f.up.addClaim("copy", from("monday"))
	f.up.awaitBound("copy")
	r.stop()
	volume := f.up.awaitBound("copy").text("spec.volumeName")
	second := f.onThird(syncer.StandInDriver)
	must(t, third.AddNode(t.Context(), f.id, nil))
	second.restore(volumes, f.up.get(volumes, volume), volume, "")
	second.patch(volumes, volume, `{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}`)
	second.addClaim("copy", from("monday"), toVolume(volume))
	second.bringBack("monday", monday.handle(), "Delete")
	r = f.startWith(third.syncer, lower.syncer, f.options)
	second.awaitReady("monday")
	second.awaitBound("copy")
	_, err := r.DropHolder(t.Context(), syncer.DropHolderOptions{UpperCluster: f.up.get(namespaces, metav1.NamespaceSystem).GetUID()})
	must(t, err)
	second.startDeleting(snapshots, "monday")
	second.awaitEvent("monday", "WaitingForLowerCluster", "is restored from it")
	r.assertPodGets(f.down, "copy", "before")
	second.awaitCount(snapshots, 0)
}

func TestAdoptedClaimIsSnapshotted(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.down.addClaim("db")
	f.down.awaitBound("db")
	f.down.patch(claims, "db", `{"metadata":{"annotations":{"tandem.internal/offer":"%[1]s/%[1]s/db"}}}`, f.id)
	f.start()
	f.up.addClaim("db", toVolume("volume-of-"+f.id))
	f.takeOf("db", "monday")
	f.up.assertRestores("monday", "copy", f.down)
}
