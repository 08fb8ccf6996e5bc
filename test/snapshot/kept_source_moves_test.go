package snapshot

import (
	"os"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tandem/tandem/syncer"
)

func (f *fixture) reserve(volume, namespace, claim string) {
	f.Helper()
	f.up.patch(volumes, volume, `{"spec":{"claimRef":{"namespace":%q,"name":%q,"uid":null,"resourceVersion":null}}}`, namespace, claim)
}

func TestSourceAndItsUnfilledCloneMoveToAnotherNamespaceTogether(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	f.up.addClaim("db")
	f.down.consume("db")
	f.down.write("db", "before")
	source := f.up.awaitBound("db").text("spec.volumeName")
	f.up.patch(volumes, source, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	clone := f.retainUnfilled(cloneOf("db"))
	f.up.remove(claims, "db")

	next := f.up.withNamespace(f.id + "-b")
	f.reserve(source, next.namespace, "db")
	f.reserve(clone, next.namespace, "copy")
	next.addClaim("db", ofClass(f.id), toVolume(source))
	next.addClaim("copy", ofClass(f.id), cloneOf("db"), toVolume(clone))
	next.awaitBound("db")
	next.awaitBound("copy")
	defer func() {
		_, err := r.PreparePod(t.Context(), podOf(next.namespace, "copy"))
		t.Logf("a pod of the clone: %v", err)
	}()
	r.assertPodGets(f.down.in(next.namespace), "db", "before")
	r.assertPodGets(f.down.in(next.namespace), "copy", "before")
}

func TestDropHolderKeepsTheSourceOfARestoredVolumeThatIsUnfilled(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	monday := f.takeWaiting()
	volume := f.retainUnfilled(cloneOf("db"))
	file := f.deleteSource("clone", monday)
	r.stop()

	second := f.onThird(syncer.StandInDriver)
	must(t, third.AddNode(t.Context(), f.id, nil))
	saved := f.up.get(volumes, volume)
	unstructured.RemoveNestedField(saved.Object, "spec", "claimRef", "uid")
	second.restore(volumes, saved, volume, "")
	r = f.startWith(third.syncer, lower.syncer, f.options)
	second.awaitField(volumes, volume, "status.phase", "Available")
	results, err := r.DropHolder(t.Context(), syncer.DropHolderOptions{UpperCluster: f.up.get(namespaces, metav1.NamespaceSystem).GetUID()})
	must(t, err)
	for _, result := range results {
		if result.Destroys {
			awaitGone(t, file)
			t.Errorf("the disk of %s was destroyed, and volume %s has yet to be filled from it", result.LowerClaim.Name, volume)
		}
	}
}

func TestUnfilledCopyIsFilledAfterRetireAndReinstate(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		for _, state := range []string{"bound", "retained"} {
			t.Run(name+" that is "+state, func(t *testing.T) {
				f := setUp(t, classes{}, classes{waits: true})
				r := f.start()
				f.takeWaiting()
				f.down.write("db", "before")
				var volume string
				if state == "retained" {
					volume = f.retainUnfilled(source)
				} else {
					f.up.addClaim("copy", source)
					f.up.awaitBound("copy")
				}
				r.stop()
				idle, err := syncer.New(upper.unstarted(), lower.unstarted(), f.options)
				must(t, err)
				_, err = idle.Retire(t.Context(), syncer.RetireOptions{})
				must(t, err)
				_, err = idle.Reinstate(t.Context(), syncer.ReinstateOptions{})
				must(t, err)
				r = f.start()
				if state == "retained" {
					f.reserve(volume, f.id, "copy")
					f.up.addClaim("copy", source, toVolume(volume))
				}
				r.assertPodGets(f.down, "copy", "before")
			})
		}
	}
}

func TestRetainedCopyIsFilledAfterTheLowerNamespaceWasDeleted(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			r := f.start()
			monday := f.takeWaiting()
			f.down.write("db", "before")
			volume := f.retainUnfilled(source)
			if name == "restore" {
				f.deleteSource(name, monday)
			}
			f.down.remove(namespaces, f.id)
			f.reserve(volume, f.id, "copy")
			f.up.addClaim("copy", source, toVolume(volume))
			r.assertPodGets(f.down, "copy", "before")
		})
	}
}

// Velero deletes the snapshot and the content that it made for a restore once the claim is Bound.
func TestRestoreWhoseContentWasDeletedIsFilledOnceTheSnapshotIsBroughtBack(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	monday := f.takeWaiting()
	f.up.setPolicy(monday.content.GetName(), "Retain")
	f.up.addClaim("copy", from("monday"))
	f.up.awaitBound("copy")
	f.up.remove(snapshots, "monday")
	f.up.startDeleting(contents, monday.content.GetName())
	r.awaitStats(syncer.SnapshotStats{Releasing: 1})
	f.down.remove(namespaces, f.id)
	f.up.bringBack("monday", monday.handle(), "Retain")
	r.assertPodGets(f.down, "copy", "before")
	f.up.awaitCount(contents, 1)
}

func TestSnapshotGoesWithTheRetainedVolumeOfAnotherCluster(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	f.start()
	monday := f.takeWaiting()
	f.up.addClaim("copy", from("monday"))
	second, volume := f.moveRestore()
	f.up.remove(claims, "copy")
	f.deleteSource("restore", monday)
	second.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	second.remove(claims, "copy")
	second.in(metav1.NamespaceDefault).awaitEvent(volume, "WaitingForLowerCluster", "stays until it is filled")
	monday.assertIntact()
	second.remove(volumes, volume)
	monday.awaitDestroyed()
}

// The volume and the claim are made one after the other, so the volume is Available, with policy Delete, in between.
func TestCopyThatIsRestoredAheadOfItsClaimKeepsItsSourceWhenItsLowerClaimIsDeleted(t *testing.T) {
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
			r.stop()
			// This leaves what a restore does before it comes to the claim.
			f.up.remove(claims, "copy")
			f.up.awaitField(volumes, volume, "status.phase", "Released")
			f.reserve(volume, f.id, "copy")
			f.up.awaitField(volumes, volume, "status.phase", "Available")
			r = f.start()
			f.down.remove(claims, "copy")
			time.Sleep(10 * time.Second) // A source that is kept leaves nothing to wait for.
			if _, err := os.Stat(file); err != nil {
				t.Fatalf("the only data of volume %s, which is %s: %v", volume, f.up.get(volumes, volume).text("status.phase"), err)
			}
			f.up.addClaim("copy", source, toVolume(volume))
			r.assertPodGets(f.down, "copy", "before")
		})
	}
}
