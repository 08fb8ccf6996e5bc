package snapshot

// What becomes of data whose lower content somebody has deleted.

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/csidriver"
)

// deleteLowerContent leaves the content Terminating, since its lower snapshot holds it.
func (f *fixture) deleteLowerContent(monday taken) {
	f.Helper()
	f.down.startDeleting(contents, monday.lowerContent())
	f.up.awaitEvent("monday", "DeletedBelow", "restore this snapshot to a claim now")
}

func (f *fixture) assertDestroyedWithItsLastObject(monday taken) {
	f.Helper()
	f.awaitNothingLeft()
	if !monday.destroyed() {
		f.Error("the data is left, and no object in either cluster names it")
	}
}

func TestContentThatComesDuringASlowDeletionLeavesNoUnnamedData(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.start()
	monday := f.take()
	f.deleteLowerContent(monday)
	lower.storage.Fail(csidriver.DeletingSnapshot, f.id, status.Error(codes.Internal, "the pool is offline"))
	f.up.startDeleting(snapshots, "monday")
	f.down.awaitField(contents, monday.lowerContent(), "metadata.annotations", "volumesnapshot-being-deleted")

	f.up.bringBack("second", monday.handle(), "Delete")
	f.up.awaitEvent("second", "SnapshotLost", "")
	f.letTimePassWithoutSnapshots()
	lower.storage.Fail(csidriver.DeletingSnapshot, f.id, nil)
	f.up.remove(snapshots, "second")
	f.assertDestroyedWithItsLastObject(monday)
}

// letTimePassWithoutSnapshots is letTimePass for a driver that cannot delete snapshots.
func (f *fixture) letTimePassWithoutSnapshots() {
	f.Helper()
	f.up.addClaim("other")
	f.up.awaitBound("other")
	file := f.down.fileOf("other")
	f.down.write("other", "before")
	f.up.remove(claims, "other")
	awaitGone(f.T, file)
}

func TestReplicaWhoseWatchIsBehindLeavesNoUnnamedData(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.start()
	monday := f.take()
	watch := &lateWatch{kind: contents}
	f.startWith(watch.wrap(upper.syncer), lower.syncer, f.options).awaitStats(syncer.SnapshotStats{Ready: 1})
	f.deleteLowerContent(monday)

	defer watch.hold()()
	f.up.startDeleting(snapshots, "monday")
	f.assertDestroyedWithItsLastObject(monday)
}

func TestSnapshotIsDeletedBesideOneThatCameAfterItsLowerContentWasDeleted(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.start()
	monday := f.take()
	f.deleteLowerContent(monday)
	f.up.bringBack("second", monday.handle(), "Delete")
	f.up.awaitEvent("second", "SnapshotLost", "")

	f.up.remove(snapshots, "monday")
	monday.assertIntact()
	f.up.remove(snapshots, "second")
	f.assertDestroyedWithItsLastObject(monday)
}
