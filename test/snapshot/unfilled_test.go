package snapshot

// The migration of restores and clones that an earlier release left Bound and unfilled. That release itself makes them.

import (
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// unfilledRelease is a commit whose syncer made a restore or a clone Bound before it was filled.
const unfilledRelease = "a9f9687"

var sources = map[string]func(*pvc){"restore": from("monday"), "clone": cloneOf("db")}

// unfilled is the claim copy, which is Bound and waits for a pod. The claim db and its snapshot monday both say "before".
type unfilled struct {
	*fixture
	old    *harness.Process
	kind   string // A key of sources.
	monday taken
	volume string
}

func (f *fixture) startUnfilledRelease(above, below *site, owner string) *harness.Process {
	return harness.Run(f.T, harness.BuildAt(f.T, unfilledRelease, "examples/syncer"),
		"--upper-kubeconfig", above.kubeconfig, "--lower-kubeconfig", below.kubeconfig,
		"--owner", owner, "--node", owner, "--class", f.id+"="+f.id, "--snapshot-class", f.id+"="+f.id)
}

func setUpUnfilled(t *testing.T, kind string) *unfilled {
	u := &unfilled{fixture: setUp(t, classes{}, classes{waits: true}), kind: kind}
	u.old = u.startUnfilledRelease(upper, lower, u.id)
	u.monday = u.takeWaiting()
	u.down.write("db", "before")
	u.addCopy()
	return u
}

func (u *unfilled) addCopy() {
	u.Helper()
	u.up.addClaim("copy", sources[u.kind])
	u.volume = u.up.awaitBound("copy").text("spec.volumeName")
	copied := u.down.await(claims, "copy", "to name its holder", func(o object) bool {
		return strings.Contains(o.GetAnnotations()["tandem.internal/record"], `"volume":"`)
	})
	equal(u, "the disk of the copy", copied.text("spec.volumeName"), "")
}

func ofEachKind(t *testing.T, test func(u *unfilled)) {
	t.Parallel()
	for kind := range sources {
		t.Run(kind, func(t *testing.T) { test(setUpUnfilled(t, kind)) })
	}
}

func (u *unfilled) upgrade() *running {
	u.old.Kill()
	return u.start()
}

func (s side) setReclaimPolicy(volume, policy string) {
	s.t.Helper()
	s.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":%q}}`, policy)
}

// retain leaves the copy's volume Released. The earlier release then gives up its lower claim.
func (u *unfilled) retain() {
	u.Helper()
	u.up.setReclaimPolicy(u.volume, "Retain")
	u.up.remove(claims, "copy")
	u.down.awaitCount(claims, 1)
}

// bindAgain gives the copy's volume to a new claim with the same data source.
func (u *unfilled) bindAgain(claim string) {
	u.Helper()
	u.reserve(u.volume, u.id, claim)
	u.up.addClaim(claim, sources[u.kind], toVolume(u.volume))
}

// deleteSource deletes the source of the copy upstairs, waits for an Event with a text to say that it is kept, and returns
// the file with its data.
func (u *unfilled) deleteSource(text string) (file string) {
	u.Helper()
	if u.kind == "restore" {
		u.up.startDeleting(snapshots, "monday")
		u.up.awaitEvent("monday", "WaitingForLowerCluster", text)
		return u.monday.dir + "/data"
	}
	cloned, file := u.up.get(claims, "db").text("spec.volumeName"), u.down.fileOf("db")
	u.up.remove(claims, "db")
	u.up.in(metav1.NamespaceDefault).awaitEvent(cloned, "WaitingForLowerCluster", text)
	return file
}

func (u *unfilled) assertKept(file string) {
	u.Helper()
	if _, err := os.Stat(file); err != nil {
		u.Fatalf("the only data of volume %s: %v", u.volume, err)
	}
}

func TestUnfilledRestoreKeepsItsSnapshotUntilItIsFilled(t *testing.T) {
	t.Parallel()
	for name, deletedFirst := range map[string]bool{"deleted before the upgrade": true, "deleted after it": false} {
		t.Run(name, func(t *testing.T) {
			u := setUpUnfilled(t, "restore")
			if deletedFirst {
				u.deleteSource(u.volume)
			}
			r := u.upgrade()
			if !deletedFirst {
				u.deleteSource("until lower claim " + u.id + "/copy (volume " + u.volume + ") is restored")
			}
			r.awaitStats(syncer.SnapshotStats{Releasing: 1})
			r.assertPodWaits(u.id, "copy")
			equal(t, "the lower snapshot's deletion", u.down.list(snapshots)[0].GetDeletionTimestamp(), nil)

			if !deletedFirst {
				u.down.remove(claims, "copy") // It is made again, from the same snapshot.
			}
			r.assertPodGets(u.down, "copy", "before")
			u.monday.awaitDestroyed()
			u.awaitNothingLeft()
			u.down.awaitCount(pods, 0)
		})
	}
}

// Policy Delete destroys nothing until a volume is Released.
func TestRetainedUnfilledVolumeKeepsItsSourceForAClaimThatNamesIt(t *testing.T) {
	ofEachKind(t, func(u *unfilled) {
		u.retain()
		r := u.upgrade()
		// Neither claim of the copy exists any more, so only the volume's name tells an administrator what to delete.
		file := u.deleteSource(u.volume)

		u.reserve(u.volume, u.id, "empty")
		u.up.addClaim("empty", toVolume(u.volume))
		u.up.awaitEvent("empty", "VolumeLost", "data source")
		equal(u, "lower claims", len(u.down.list(claims)), 1)
		u.up.remove(claims, "empty")

		u.reserve(u.volume, u.id, "renamed")
		u.up.awaitField(volumes, u.volume, "status.phase", "Available")
		u.up.setReclaimPolicy(u.volume, "Delete")
		u.letTimePass()
		equal(u, "the volume's phase", u.up.get(volumes, u.volume).text("status.phase"), "Available")
		u.assertKept(file)

		u.bindAgain("renamed")
		r.assertPodGets(u.down, "renamed", "before")
		awaitGone(u, file)
	})
}

func TestSourceGoesWithTheRetainedVolumeThatKeptIt(t *testing.T) {
	ofEachKind(t, func(u *unfilled) {
		u.retain()
		file := u.deleteSource(u.volume)
		u.upgrade()
		u.up.remove(volumes, u.volume)
		awaitGone(u, file)
	})
}

func TestSourceGoesOnceACopyThatWasFilledAndRenamedDuringTheUpgradeIsServed(t *testing.T) {
	ofEachKind(t, func(u *unfilled) {
		file := u.deleteSource("")
		u.old.Kill()
		u.down.consume("copy")
		u.down.assertHolds("copy", "before")
		u.up.setReclaimPolicy(u.volume, "Retain")
		u.up.remove(claims, "copy")
		u.reserve(u.volume, u.id, "renamed")
		u.up.addClaim("renamed", toVolume(u.volume))
		u.up.awaitBound("renamed")

		u.upgrade().assertPodGets(u.down, "renamed", "before")
		awaitGone(u, file)
	})
}

func TestDeletedNamespaceSaysWhyItsSnapshotStays(t *testing.T) {
	u := setUpUnfilled(t, "restore")
	u.upgrade()
	u.up.setReclaimPolicy(u.volume, "Retain")
	u.up.startDeleting(namespaces, u.id)
	u.up.awaitCount(claims, 0)
	u.up.awaitDeletion(contents, u.monday.content.GetName())
	u.up.in(metav1.NamespaceDefault).awaitEvent(u.monday.content.GetName(), "WaitingForLowerCluster", u.volume)
	u.monday.assertIntact()
	equal(t, "the namespace's phase", u.up.get(namespaces, u.id).text("status.phase"), "Terminating")
	u.up.remove(volumes, u.volume)
	u.monday.awaitDestroyed()
}

func TestUnfilledRestoreThatGotAFreeVolumeIsLostAndKeepsItsSnapshot(t *testing.T) {
	u := setUpUnfilled(t, "restore")
	u.old.Kill()
	u.misfill()
	u.upgrade()
	u.up.awaitEvent("copy", "VolumeLost", "has other data")
	u.deleteSource(u.volume)
	u.monday.assertIntact()
	u.up.remove(claims, "copy")
	u.monday.awaitDestroyed()
}

func TestDeletedSnapshotOutlivesItsLowerSnapshotWhileARestoreIsUnfilled(t *testing.T) {
	t.Parallel()
	for name, deleteBelow := range map[string]func(*unfilled){
		"the Event's advice is followed": func(u *unfilled) {
			u.down.startDeleting(snapshots, u.down.list(snapshots)[0].GetName())
			u.up.awaitEvent("monday", "DeletedBelow", "delete that lower claim, which is made again")
			u.up.startDeleting(snapshots, "monday")
			u.up.awaitDeletion(contents, u.monday.content.GetName())
			u.down.remove(claims, "copy")
		},
		"the lower namespace is deleted": func(u *unfilled) {
			u.deleteSource(u.volume)
			u.down.remove(namespaces, u.id)
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := setUpUnfilled(t, "restore")
			r := u.upgrade()
			deleteBelow(u)
			r.assertPodGets(u.down, "copy", "before")
			u.monday.awaitDestroyed()
		})
	}
}

func TestRetainedCopyIsFilledAfterTheLowerNamespaceWasDeleted(t *testing.T) {
	ofEachKind(t, func(u *unfilled) {
		u.retain()
		r := u.upgrade()
		if u.kind == "restore" {
			u.deleteSource(u.volume)
		}
		u.down.remove(namespaces, u.id)
		u.bindAgain("copy")
		r.assertPodGets(u.down, "copy", "before")
	})
}

// Velero deletes the snapshot and the content that it made for a restore once the claim is Bound.
func TestRestoreWhoseContentWasDeletedIsFilledOnceTheSnapshotIsBroughtBack(t *testing.T) {
	u := setUpUnfilled(t, "restore")
	u.up.setPolicy(u.monday.content.GetName(), "Retain")
	u.up.remove(snapshots, "monday")
	u.up.startDeleting(contents, u.monday.content.GetName())
	r := u.upgrade()
	r.awaitStats(syncer.SnapshotStats{Releasing: 1})
	u.down.remove(namespaces, u.id)
	u.up.bringBack("monday", u.monday.handle(), "Retain")
	r.assertPodGets(u.down, "copy", "before")
	u.up.awaitCount(contents, 1)
}

func TestUnfilledRestoreIsNotFilledFromALowerSnapshotThatWasTakenAgain(t *testing.T) {
	u := setUpUnfilled(t, "restore")
	u.old.Kill()
	u.down.write("db", "after")
	u.retake()
	r := u.upgrade()
	u.up.awaitEvent("monday", "LowerNameTaken", "create a content of another name")
	r.assertPodWaits(u.id, "copy")
	equal(t, "placeholders", len(u.down.list(pods)), 0)

	u.down.consume("copy") // A pod that the earlier release let down.
	u.up.awaitEvent("copy", "VolumeLost", "has other data")
}
