package snapshot

// What becomes of data whose lower content somebody has deleted.

import (
	"slices"
	"testing"

	"github.com/tandem/tandem/syncer"
)

// deleteLowerContent leaves the content Terminating, since its lower snapshot holds it.
func (f *fixture) deleteLowerContent(monday taken) {
	f.Helper()
	f.down.startDeleting(contents, monday.lowerContent())
	f.up.awaitEvent("monday", "DeletedBelow", "restore this snapshot to a claim now")
}

// assertKeptAndListed waits for the upper objects to go.
func (f *fixture) assertKeptAndListed(r *running, monday taken) {
	f.Helper()
	f.up.awaitCount(snapshots, 0)
	f.up.awaitCount(contents, 0)
	await(f.T, "an orphan", func() ([]syncer.SnapshotOrphan, error) { return r.SnapshotOrphans(), nil },
		func(all []syncer.SnapshotOrphan) bool {
			return len(all) == 1 && all[0].LowerContent == monday.lowerContent()
		})
	f.down.awaitCount(contents, 1)
	monday.assertIntact()
}

func TestDataWhoseLowerContentWasDeletedOutlivesItsSnapshotAsAnOrphan(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	f.deleteLowerContent(monday)
	f.up.startDeleting(snapshots, "monday")
	f.assertKeptAndListed(r, monday)

	f.down.patch(contents, monday.lowerContent(), `{"spec":{"deletionPolicy":"Delete"}}`)
	f.down.remove(snapshots, r.SnapshotOrphans()[0].LowerSnapshot.Name)
	monday.awaitDestroyed()
}

func TestReplicaWhoseWatchIsBehindLeavesNoUnnamedData(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	watch := &lateWatch{kind: contents}
	f.startWith(watch.wrap(upper.syncer), lower.syncer, f.options).awaitStats(syncer.SnapshotStats{Ready: 1})
	f.deleteLowerContent(monday)

	defer watch.hold()()
	f.up.startDeleting(snapshots, "monday")
	f.assertKeptAndListed(r, monday)
}

func TestSnapshotIsDeletedBesideOneThatCameAfterItsLowerContentWasDeleted(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	f.deleteLowerContent(monday)
	f.up.bringBack("second", monday.handle(), "Delete")
	f.up.awaitEvent("second", "SnapshotLost", "")

	f.up.remove(snapshots, "monday")
	monday.assertIntact()
	f.up.remove(snapshots, "second")
	f.assertKeptAndListed(r, monday)
}

// The way to destroy such an orphan would take the data of the other snapshot.
func TestDeletedLowerContentIsNoOrphanWhileAnotherSnapshotHasItsData(t *testing.T) {
	t.Parallel()
	for first, last := range map[string]string{"monday": "second", "second": "monday"} {
		t.Run(first, func(t *testing.T) {
			f := setUp(t, classes{}, classes{})
			r := f.start()
			monday := f.take()
			f.up.bringBack("second", monday.handle(), "Delete")
			f.up.awaitReady("second")
			f.up.assertRestores("second", "before", f.down)
			f.deleteLowerContent(monday)
			f.up.remove(snapshots, first)
			f.up.awaitCount(contents, 1)
			f.up.assertRestores(last, "after", f.down)
			if orphans := r.SnapshotOrphans(); len(orphans) > 0 {
				f.Errorf("got the orphans %+v", orphans)
			}

			f.up.remove(snapshots, last)
			await(f.T, "an orphan", func() ([]syncer.SnapshotOrphan, error) { return r.SnapshotOrphans(), nil },
				func(all []syncer.SnapshotOrphan) bool {
					return slices.ContainsFunc(all, func(o syncer.SnapshotOrphan) bool { return o.LowerContent == monday.lowerContent() })
				})
			monday.assertIntact()
		})
	}
}
