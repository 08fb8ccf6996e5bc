package snapshot

import (
	"os"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tandem/tandem/syncer"
)

func (f *fixture) reserve(volume, namespace, claim string) {
	f.Helper()
	f.up.patch(volumes, volume, `{"spec":{"claimRef":{"namespace":%q,"name":%q,"uid":null,"resourceVersion":null}}}`, namespace, claim)
}

func TestSourceAndItsUnfilledCloneMoveToAnotherNamespaceOnceThatIsFilled(t *testing.T) {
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
	next.addClaim("db", ofClass(f.id), toVolume(source))
	next.awaitEvent("db", "WaitingForLowerCluster", "bind a claim named "+f.id+"/db to volume "+source+" again, and the clone's volume in the same namespace")

	next.remove(claims, "db")
	f.reserve(source, f.id, "db")
	f.reserve(clone, f.id, "copy")
	f.up.addClaim("db", toVolume(source))
	f.up.addClaim("copy", cloneOf("db"), toVolume(clone))
	r.assertPodGets(f.down, "copy", "before")

	for claim, volume := range map[string]string{"db": source, "copy": clone} {
		f.up.remove(claims, claim)
		f.reserve(volume, next.namespace, claim)
		next.addClaim(claim, ofClass(f.id), toVolume(volume))
	}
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
	if len(results) == 0 || slices.ContainsFunc(results, func(result syncer.DropResult) bool { return result.Destroys }) {
		t.Errorf("volume %s has yet to be filled, and DropHolder returned %+v", volume, results)
	}
	_, err = os.Stat(file)
	must(t, err)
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

// Until its claim follows, a restored volume is Available or Released, with policy Delete.
func TestCopyThatIsRestoredAheadOfItsClaimKeepsItsSourceWhenItsLowerClaimIsDeleted(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		for _, phase := range []string{"Available", "Released"} {
			t.Run(name+" that is "+phase, func(t *testing.T) {
				f := setUp(t, classes{}, classes{waits: true})
				r := f.start()
				monday := f.takeWaiting()
				f.down.write("db", "before")
				f.up.addClaim("copy", source)
				volume := f.up.awaitBound("copy").text("spec.volumeName")
				file := f.deleteSource(name, monday)
				r.stop()
				saved := f.up.get(volumes, volume)
				f.up.remove(claims, "copy")
				f.up.patch(volumes, volume, `{"metadata":{"finalizers":["kubernetes.io/pv-protection"]}}`)
				f.up.remove(volumes, volume)
				if phase == "Available" {
					unstructured.RemoveNestedField(saved.Object, "spec", "claimRef", "uid")
				}
				f.up.restore(volumes, saved, volume, "")
				f.up.awaitField(volumes, volume, "status.phase", phase)

				r = f.start()
				f.down.startDeleting(claims, "copy")
				f.letTimePass()
				if _, err := os.Stat(file); err != nil {
					t.Fatalf("the only data of volume %s: %v", volume, err)
				}
				f.reserve(volume, f.id, "copy")
				f.up.addClaim("copy", source, toVolume(volume))
				r.assertPodGets(f.down, "copy", "before")
			})
		}
	}
}
