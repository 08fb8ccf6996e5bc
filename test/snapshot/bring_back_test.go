package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
)

func TestHandleBindsInAnotherNamespaceAndTheLastHolderDestroys(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	elsewhere := f.up.withNamespace(f.id + "-b")
	// The syncer meets the new content and the deletion of the old at once.
	r.stop()
	elsewhere.bringBack("moved", monday.handle(), "Delete")
	f.up.startDeleting(snapshots, "monday")
	f.up.awaitDeletion(contents, monday.content.GetName())
	f.start()
	f.up.awaitCount(snapshots, 0)
	elsewhere.addClaim("copy", from("moved"), ofClass(f.id))
	elsewhere.awaitBound("copy")
	f.down.in(elsewhere.namespace).assertHolds("copy", "before")

	elsewhere.remove(snapshots, "moved")
	monday.awaitDestroyed()
	f.awaitNothingLeft()
	f.down.in(elsewhere.namespace).awaitCount(contents, 0)
}

func TestHandleBindsInAnotherUpperCluster(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	r.stop()
	second := f.onThird(syncer.StandInDriver)
	must(t, third.AddNode(t.Context(), f.id, nil))
	r = f.startWith(third.syncer, lower.syncer, f.options)
	second.bringBack("monday", monday.handle(), "Delete")
	second.assertRestores("monday", "copy", f.down)
	second.remove(snapshots, "monday")
	r.awaitStats(syncer.SnapshotStats{})
	monday.assertIntact()

	_, err := r.DropHolder(t.Context(), syncer.DropHolderOptions{UpperCluster: f.up.get(namespaces, metav1.NamespaceSystem).GetUID()})
	must(t, err)
	r.awaitStats(syncer.SnapshotStats{Retained: 1})
	monday.assertIntact()
}

func TestCopyOfAContentGetsTheOldDataAndTakesNoSnapshot(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	r.stop()
	second := f.onThird(syncer.StandInDriver)
	f.startWith(third.syncer, lower.syncer, f.options)
	second.restore(contents, monday.content, monday.content.GetName(), "")
	second.awaitField(contents, monday.content.GetName(), "status.snapshotHandle", monday.handle())
	equal(t, "snapshots in the storage system", len(lower.storage.Snapshots(f.id)), 1)
}

// The objects and their order are those of Velero's CSI actions. Velero itself does not run.
func TestVelerosBackupRestoreAndDeletion(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	backup := f.take()
	saved := f.up.get(snapshots, "monday")
	f.up.setPolicy(backup.content.GetName(), "Retain")
	f.up.remove(snapshots, "monday")
	f.up.remove(contents, backup.content.GetName())
	f.up.remove(claims, "db")
	r.awaitStats(syncer.SnapshotStats{Retained: 1})

	f.up.restore(contents, backup.content, f.id+"-restore", contentSpec(backup.handle(), "Retain", f.id, "restore"))
	f.up.restore(snapshots, saved, "restore", snapshotSpec(f.id+"-restore"))
	f.up.assertRestores("restore", "db", f.down)
	f.up.remove(snapshots, "restore")
	f.up.remove(contents, f.id+"-restore")
	r.awaitStats(syncer.SnapshotStats{Retained: 1})
	backup.assertIntact()

	f.up.restore(contents, backup.content, f.id+"-deletion", contentSpec(backup.handle(), "Delete", "ns-"+f.id, "name-"+f.id))
	f.up.awaitField(contents, f.id+"-deletion", "status.readyToUse", "true")
	f.up.remove(contents, f.id+"-deletion")
	backup.awaitDestroyed()
	f.awaitNothingLeft()
	f.down.assertHolds("db", "before")
}

func TestHandleThatIsNotOursReachesNothing(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	f.down.addSnapshot("strangers", "db")
	strangers := f.down.contentOf(f.down.awaitReady("strangers"))
	r.recorder.Reset()
	for name, c := range map[string]struct{ handle, message string }{
		"the-drivers": {strangers.text("status.snapshotHandle"), "no syncer has made the handle"},
		"well-formed": {f.id + "/" + strangers.GetName() + "/" + digest(strangers.text("spec.driver"), strangers.text("status.snapshotHandle")), "no snapshot of ours"},
		"other-data":  {f.id + "/" + monday.lowerContent() + "/" + digest("other"), "no snapshot of ours"},
	} {
		f.up.bringBack(name, c.handle, "Delete")
		f.up.awaitError(name, c.message)
		f.up.remove(snapshots, name)
	}
	equal(t, "the documented handle", monday.handle(),
		f.id+"/"+monday.lowerContent()+"/"+digest(strangers.text("spec.driver"), f.down.get(contents, monday.lowerContent()).text("status.snapshotHandle")))
	for _, write := range r.snapshotWrites() {
		if write.Verb != "patch" || write.Name == strangers.GetName() || write.Name == monday.lowerContent() {
			t.Errorf("it reached the lower cluster: %s", write)
		}
	}
	equal(t, "snapshots in the storage system", len(lower.storage.Snapshots(f.id)), 2)
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// The snapshot controller and the sidecar replace all annotations with those in their caches, as this test does.
func TestHolderThatAStaleWriteDropsKeepsItsData(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	stale, err := json.Marshal(f.down.get(contents, monday.lowerContent()).GetAnnotations())
	must(t, err)
	second := f.onThird(syncer.StandInDriver)
	other := f.startWith(third.syncer, lower.syncer, f.options)
	second.bringBack("monday", monday.handle(), "Delete")
	second.awaitReady("monday")
	other.stop()

	f.down.patch(contents, monday.lowerContent(), `{"metadata":{"annotations":%s}}`, stale)
	f.up.remove(snapshots, "monday")
	r.awaitStats(syncer.SnapshotStats{Retained: 1})
	monday.assertIntact()
}
