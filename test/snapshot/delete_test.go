package snapshot

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/csidriver"
)

const formerPolicy = "tandem.internal/former-policy"

// awaitNothingLeft waits until neither cluster has a snapshot or a content of the test's namespace.
func (f *fixture) awaitNothingLeft() {
	f.Helper()
	for _, s := range []side{f.up, f.down} {
		s.awaitCount(snapshots, 0)
		s.awaitCount(contents, 0)
	}
}

func TestDeletedSnapshotStaysUntilItsDataIsDestroyed(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	lower.storage.Fail(csidriver.DeletingSnapshot, f.id, status.Error(codes.Internal, "the pool is offline"))
	f.up.startDeleting(snapshots, "monday")
	f.down.awaitDeletion(contents, monday.lowerContent())
	r.awaitStats(syncer.SnapshotStats{Releasing: 1})
	equal(t, "upper snapshots", len(f.up.list(snapshots)), 1)

	lower.storage.Fail(csidriver.DeletingSnapshot, f.id, nil)
	monday.awaitDestroyed()
	f.awaitNothingLeft()
	r.awaitStats(syncer.SnapshotStats{})
	f.down.assertHolds("db", "after")
}

func TestRetainWinsFromEitherSide(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		above, below classes
		later        func(*fixture, taken)
	}{
		"upper class":   {above: classes{retains: true}},
		"lower class":   {below: classes{retains: true}},
		"upper content": {later: func(f *fixture, s taken) { f.up.setPolicy(s.content.GetName(), "Retain") }},
		"lower content": {later: func(f *fixture, s taken) {
			f.down.patch(contents, s.lowerContent(), `{"metadata":{"labels":{%q:null}}}`, formerPolicy)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, c.above, c.below)
			r := f.start()
			monday := f.take()
			if c.later != nil {
				c.later(f, monday)
			}
			f.up.remove(snapshots, "monday")
			for _, kept := range f.up.list(contents) {
				f.up.remove(contents, kept.GetName())
			}
			r.awaitStats(syncer.SnapshotStats{Retained: 1})
			equal(t, "what is left", r.SnapshotOrphans()[0], syncer.SnapshotOrphan{Handle: monday.handle(), LowerContent: monday.lowerContent(), Retained: true})
			f.down.awaitCount(snapshots, 0)
			monday.assertIntact()
		})
	}
}

func TestDataOutlivesADeletionOfTheLowerSnapshot(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.start()
	monday := f.take()
	name := f.down.list(snapshots)[0].GetName()
	for _, claim := range []string{"after-the-first", "after-its-stand-in"} {
		f.down.remove(snapshots, name)
		f.up.assertRestores("monday", claim, f.down)
	}
	f.up.remove(snapshots, "monday")
	monday.awaitDestroyed()
	f.awaitNothingLeft()
}

func TestUpperClusterThatHasMissedABeatDestroysNoSnapshot(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	r.stop()
	forget := func(s side) {
		must(t, s.Client.CoordinationV1().Leases(metav1.NamespacePublic).DeleteCollection(t.Context(),
			metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "tandem.internal/owner=" + f.options.Owner}))
	}
	forget(f.up)
	r = f.start()
	f.up.startDeleting(snapshots, "monday")
	f.up.awaitEvent("monday", "RequestRefused", "a copy of it runs beside it")
	monday.assertIntact()
	equal(t, "writes", len(r.snapshotWrites()), 0)

	r.stop()
	forget(f.down)
	f.start()
	monday.awaitDestroyed()
}

func TestLossOfTheLowerContentIsReportedAndCanBeMended(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	saved := f.down.get(contents, monday.lowerContent())
	r.stop()
	f.down.remove(snapshots, f.down.list(snapshots)[0].GetName())
	f.down.remove(contents, saved.GetName())
	r = f.start()
	f.up.awaitEvent("monday", "SnapshotLost", "restore lower content "+saved.GetName())
	f.up.awaitField(contents, monday.content.GetName(), "status.readyToUse", "false")
	r.awaitStats(syncer.SnapshotStats{Lost: 1})

	f.down.restore(contents, saved, saved.GetName(), `"spec":{"driver":"`+saved.text("spec.driver")+`","deletionPolicy":"Retain",
		"source":{"snapshotHandle":"`+saved.text("status.snapshotHandle")+`"},"volumeSnapshotRef":{"namespace":"`+f.id+`","name":"none"}}`)
	f.up.assertRestores("monday", "copy", f.down)
}

func TestSnapshotWhoseContentVanishedIsKeptAndReported(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.options.OrphanInterval = time.Second
	r := f.start()
	monday := f.take()
	r.stop()
	f.up.startDeleting(snapshots, "monday")
	f.up.awaitDeletion(contents, monday.content.GetName())
	f.up.patch(contents, monday.content.GetName(), `{"metadata":{"finalizers":null}}`)
	r = f.start()
	r.awaitStats(syncer.SnapshotStats{Orphans: 1})
	equal(t, "its lower snapshot", r.SnapshotOrphans()[0].LowerSnapshot.Name, f.down.list(snapshots)[0].GetName())
	f.up.in(metav1.NamespaceDefault).awaitEvent(syncer.StandInDriver, "Orphaned", "a content named "+monday.content.GetName()+" with the handle "+monday.handle())
	monday.assertIntact()

	f.up.create(contents, monday.content.GetName(), "%s", contentSpec(monday.handle(), "Delete", f.id, "found"))
	f.up.create(snapshots, "found", "%s", snapshotSpec(monday.content.GetName()))
	f.up.assertRestores("found", "copy", f.down)
	r.awaitStats(syncer.SnapshotStats{Ready: 1})
	f.up.remove(snapshots, "found")
	monday.awaitDestroyed()
	f.awaitNothingLeft()
}

func TestRetireKeepsSnapshotsAndReinstateTakesThemBack(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday, tuesday := f.take(), f.takeOf("db", "tuesday")
	_, err := r.Retire(t.Context(), syncer.RetireOptions{})
	must(t, err)
	f.up.remove(snapshots, "tuesday")
	for _, snapshot := range f.down.list(snapshots) {
		f.down.remove(snapshots, snapshot.GetName())
	}
	equal(t, "upper policy", f.up.get(contents, tuesday.content.GetName()).text("spec.deletionPolicy"), "Retain")

	r = f.start()
	_, err = r.Reinstate(t.Context(), syncer.ReinstateOptions{})
	must(t, err)
	// Nothing needs tuesday's content, so it stops holding the data, which Retire has retained for good.
	r.awaitStats(syncer.SnapshotStats{Ready: 2, Retained: 1})
	f.up.assertRestores("monday", "copy", f.down)
	f.up.setPolicy(tuesday.content.GetName(), "Delete")
	f.up.remove(contents, tuesday.content.GetName())
	r.awaitStats(syncer.SnapshotStats{Ready: 1, Retained: 1})
	monday.assertIntact()
	tuesday.assertIntact()
}
