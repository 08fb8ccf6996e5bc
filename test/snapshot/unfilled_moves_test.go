package snapshot

// Volumes that an earlier release left unfilled, as they move to another namespace, syncer or upper cluster.

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tandem/tandem/syncer"
)

func TestSourceAndItsUnfilledCloneMoveToAnotherNamespaceOnceThatIsFilled(t *testing.T) {
	u := setUpUnfilled(t, "clone")
	source := u.up.awaitBound("db").text("spec.volumeName")
	u.up.setReclaimPolicy(source, "Retain")
	u.retain()
	r := u.upgrade()
	u.up.remove(claims, "db")

	next := u.up.withNamespace(u.id + "-b")
	u.reserve(source, next.namespace, "db")
	next.addClaim("db", ofClass(u.id), toVolume(source))
	next.awaitEvent("db", "WaitingForLowerCluster", "stays until volume "+u.volume+" is filled")

	next.remove(claims, "db")
	u.reserve(source, u.id, "db")
	u.up.addClaim("db", toVolume(source))
	u.bindAgain("copy")
	r.assertPodGets(u.down, "copy", "before")

	for claim, volume := range map[string]string{"db": source, "copy": u.volume} {
		u.up.remove(claims, claim)
		u.reserve(volume, next.namespace, claim)
		next.addClaim(claim, ofClass(u.id), toVolume(volume))
	}
	r.assertPodGets(u.down.in(next.namespace), "db", "before")
	r.assertPodGets(u.down.in(next.namespace), "copy", "before")
}

func TestUnfilledVolumeMovesToAnotherNamespaceWithItsSnapshot(t *testing.T) {
	u := setUpUnfilled(t, "restore")
	u.retain()
	r := u.upgrade()
	u.deleteSource(u.volume)
	next := u.up.withNamespace(u.id + "-b")
	next.bringBack("moved", u.monday.handle(), "Delete")
	next.awaitReady("moved")
	u.reserve(u.volume, next.namespace, "copy")
	u.up.awaitCount(snapshots, 0)
	next.startDeleting(snapshots, "moved")
	next.awaitEvent("moved", "WaitingForLowerCluster", "is restored from it")
	next.addClaim("copy", from("moved"), ofClass(u.id), toVolume(u.volume))
	r.assertPodGets(u.down.in(next.namespace), "copy", "before")
	u.monday.awaitDestroyed()
}

func TestUnfilledCopyIsFilledAfterRetireAndReinstate(t *testing.T) {
	t.Parallel()
	for name, retained := range map[string]bool{"bound": false, "retained": true} {
		t.Run(name, func(t *testing.T) {
			ofEachKind(t, func(u *unfilled) {
				if retained {
					u.retain()
				}
				u.old.Kill()
				idle, err := syncer.New(upper.unstarted(), lower.unstarted(), u.options)
				must(u, err)
				_, err = idle.Retire(u.Context(), syncer.RetireOptions{})
				must(u, err)
				_, err = idle.Reinstate(u.Context(), syncer.ReinstateOptions{})
				must(u, err)
				r := u.start()
				if retained {
					u.bindAgain("copy")
				}
				r.assertPodGets(u.down, "copy", "before")
			})
		})
	}
}

// Until its claim follows, a restored volume is Available or Released, with policy Delete.
func TestCopyThatIsRestoredAheadOfItsClaimKeepsItsSourceWhenItsLowerClaimIsDeleted(t *testing.T) {
	t.Parallel()
	for _, phase := range []string{"Available", "Released"} {
		t.Run(phase, func(t *testing.T) {
			ofEachKind(t, func(u *unfilled) {
				file := u.deleteSource("")
				u.old.Kill()
				saved := u.up.get(volumes, u.volume)
				u.up.remove(claims, "copy")
				u.up.patch(volumes, u.volume, `{"metadata":{"finalizers":["kubernetes.io/pv-protection"]}}`)
				u.up.remove(volumes, u.volume)
				if phase == "Available" {
					unstructured.RemoveNestedField(saved.Object, "spec", "claimRef", "uid")
				}
				u.up.restore(volumes, saved, u.volume, "")
				u.up.awaitField(volumes, u.volume, "status.phase", phase)

				r := u.upgrade()
				u.down.startDeleting(claims, "copy")
				u.letTimePass()
				u.assertKept(file)
				u.bindAgain("copy")
				r.assertPodGets(u.down, "copy", "before")
			})
		})
	}
}

// moveVolume restores the copy's volume into another upper cluster.
func (u *unfilled) moveVolume() (second side) {
	u.Helper()
	saved := u.up.get(volumes, u.volume)
	second = u.onThird(syncer.StandInDriver)
	must(u, third.AddNode(u.Context(), u.id, nil))
	unstructured.RemoveNestedField(saved.Object, "spec", "claimRef", "uid")
	second.restore(volumes, saved, u.volume, "")
	return second
}

// moveRestore restores the claim too, starts a syncer there, and deletes the first cluster's claim.
func (u *unfilled) moveRestore() (second side) {
	u.Helper()
	second = u.moveVolume()
	second.addClaim("copy", from("monday"), toVolume(u.volume))
	u.startWith(third.syncer, lower.syncer, u.options)
	second.awaitEvent("copy", "SharedDisk", "")
	u.up.remove(claims, "copy")
	await(u, "the first cluster's volume to go", func() (bool, error) {
		return slices.ContainsFunc(u.up.list(volumes), func(v object) bool { return v.GetName() == u.volume }), nil
	}, func(found bool) bool { return !found })
	return second
}

func (u *unfilled) dropFirstCluster(r *running) []syncer.DropResult {
	u.Helper()
	results, err := r.DropHolder(u.Context(), syncer.DropHolderOptions{UpperCluster: u.up.get(namespaces, metav1.NamespaceSystem).GetUID()})
	must(u, err)
	return results
}

func TestDropHolderKeepsTheSourceOfARestoredVolumeThatIsUnfilled(t *testing.T) {
	u := setUpUnfilled(t, "clone")
	u.retain()
	file := u.deleteSource(u.volume)
	u.old.Kill()

	second := u.moveVolume()
	r := u.startWith(third.syncer, lower.syncer, u.options)
	second.awaitField(volumes, u.volume, "status.phase", "Available")
	results := u.dropFirstCluster(r)
	if len(results) == 0 || slices.ContainsFunc(results, func(result syncer.DropResult) bool { return result.Destroys }) {
		t.Errorf("volume %s has yet to be filled, and DropHolder returned %+v", u.volume, results)
	}
	u.assertKept(file)
}

func TestRestoreThatMovedWithItsSnapshotIsFilledAfterTheOldClusterIsDropped(t *testing.T) {
	u := setUpUnfilled(t, "restore")
	u.old.Kill()
	second := u.moveVolume()
	second.addClaim("copy", from("monday"), toVolume(u.volume))
	second.bringBack("monday", u.monday.handle(), "Delete")
	r := u.startWith(third.syncer, lower.syncer, u.options)
	second.awaitReady("monday")
	second.awaitBound("copy")
	u.dropFirstCluster(r)
	second.startDeleting(snapshots, "monday")
	second.awaitEvent("monday", "WaitingForLowerCluster", "is restored from it")
	r.assertPodGets(u.down, "copy", "before")
	second.awaitCount(snapshots, 0)
}

func TestSnapshotGoesWithTheRetainedVolumeOfAnotherCluster(t *testing.T) {
	u := setUpUnfilled(t, "restore")
	u.upgrade()
	second := u.moveRestore()
	u.deleteSource("is restored from it")
	second.setReclaimPolicy(u.volume, "Retain")
	second.remove(claims, "copy")
	u.letTimePass()
	u.monday.assertIntact()
	second.remove(volumes, u.volume)
	u.monday.awaitDestroyed()
}

func TestMovedRestoreKeepsItsSnapshot(t *testing.T) {
	t.Parallel()
	for name, mishap := range map[string]func(u *unfilled, second side){
		"its lower claim is deleted": func(u *unfilled, _ side) {
			u.down.startDeleting(claims, "copy")
			u.letTimePass()
		},
		"it gets a free volume": func(u *unfilled, second side) {
			u.misfill()
			second.awaitEvent("copy", "VolumeLost", "has other data")
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := setUpUnfilled(t, "restore")
			u.upgrade()
			mishap(u, u.moveRestore())
			u.up.startDeleting(snapshots, "monday")
			await(t, "the snapshot to wait", func() (bool, error) {
				return u.monday.destroyed() || u.up.said("monday", u.id+"/copy is restored"), nil
			}, func(settled bool) bool { return settled })
			u.monday.assertIntact()
		})
	}
}

// The middle volume is Bound before the bottom one is filled, so the top syncer takes the restore for filled.
func TestRetainedRestoreInAChainKeepsItsSnapshotForItsNextClaim(t *testing.T) {
	t.Parallel()
	for name, suffix := range map[string]string{"in the same namespace": "", "in another namespace": "-b"} {
		t.Run(name, func(t *testing.T) {
			u := &unfilled{fixture: setUp(t, classes{}, classes{waits: true}), kind: "restore"}
			middle, options := u.onThird(syncer.StandInDriver), u.secondOptions(third)
			high, low := u.startUnfilledRelease(upper, third, u.id), u.startUnfilledRelease(third, lower, options.Owner)
			u.up.addClaim("db")
			u.down.consume("db")
			u.down.write("db", "before")
			u.up.awaitBound("db")
			u.up.addSnapshot("monday", "db")
			u.up.awaitReady("monday")
			monday := taken{t: t, content: middle.list(contents)[0]}
			monday.dir = lower.storage.Driver.Dir(u.down.get(contents, monday.lowerContent()).text("status.snapshotHandle"))
			u.addCopy()
			u.retain()
			middle.awaitCount(claims, 1)
			high.Kill()
			low.Kill()
			u.startWith(upper.syncer, third.syncer, u.options)
			u.startWith(third.syncer, lower.syncer, options)

			next := u.up
			if suffix != "" {
				next = u.up.withNamespace(u.id + suffix)
			}
			u.reserve(u.volume, next.namespace, "moved")
			next.addClaim("moved", ofClass(u.id), toVolume(u.volume))
			next.awaitBound("moved")
			middle.in(next.namespace).awaitBound("moved")

			u.up.startDeleting(snapshots, "monday")
			await(t, "the snapshot to wait", func() (bool, error) {
				return monday.destroyed() || middle.in(metav1.NamespaceDefault).said(monday.content.GetName(), "is restored from it"), nil
			}, func(settled bool) bool { return settled })
			monday.assertIntact()
		})
	}
}
