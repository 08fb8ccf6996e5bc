package snapshot

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestRestoreHasTheSnapshotsDataAlsoAfterItsClaimIsGone(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.start()
	f.take()
	f.up.assertRestores("monday", "copy", f.down)
	f.down.assertHolds("db", "after")

	f.up.remove(claims, "db")
	f.down.awaitCount(claims, 1)
	f.up.assertRestores("monday", "db", f.down)
}

func TestRestoreMakesTheChecksOfAProvisioner(t *testing.T) {
	f := setUp(t, classes{}, classes{holdsSnapshots: true})
	f.options.Patience = 1
	f.start()
	f.up.addClaim("early", from("monday"))
	f.up.awaitEvent("early", "WaitingForLowerCluster", "snapshot monday does not exist")
	f.up.addClaim("db")
	f.up.awaitBound("db")
	f.down.write("db", "before")
	f.up.addSnapshot("monday", "db")
	content := f.up.contentOf(f.up.awaitField(snapshots, "monday", "status.restoreSize", "1Gi"))
	f.up.addClaim("unready", from("monday"))
	f.up.awaitEvent("unready", "WaitingForLowerCluster", "snapshot monday is not ready")
	f.down.awaitCount(claims, 1)
	lower.storage.Release(f.id)
	f.down.assertHolds("early", "before")
	f.down.assertHolds("unready", "before")

	f.up.addClaim("small", from("monday"), ofSize("1Mi"))
	f.up.addClaim("block", from("monday"), func(c *pvc) { c.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) })
	f.up.create(snapshots, "one-way", "%s", snapshotSpec(content.GetName()))
	f.up.addClaim("unbound", from("one-way"))
	f.up.awaitEvent("small", "Unservable", "needs 1Gi")
	f.up.awaitEvent("block", "Unservable", "mode Filesystem")
	f.up.awaitEvent("unbound", "WaitingForLowerCluster", "not bound to each other")
	equal(t, "lower claims", len(f.down.list(claims)), 3)
}

func TestMapDataSourceGetsOnlyOtherSources(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.options.MapDataSource = func(_ context.Context, _ *pvc, source corev1.TypedObjectReference) (corev1.TypedObjectReference, error) {
		if source.Name == "monday" {
			t.Error("the hook was asked about a snapshot of the syncer's")
			return source, errors.New("not the host's")
		}
		source.Name = "image"
		return source, nil
	}
	f.start()
	f.down.addClaim("golden")
	f.down.write("golden", "golden")
	f.down.addSnapshot("image", "golden")
	f.down.awaitReady("image")
	f.take()
	f.up.assertRestores("monday", "copy", f.down)

	f.up.addClaim("of-no-object", from("catalogued"))
	f.down.assertHolds("of-no-object", "golden")
	f.up.create(contents, f.id, `"spec":{"driver":"other.example.com","deletionPolicy":"Retain","source":{"snapshotHandle":"x"},"volumeSnapshotRef":{"namespace":%q,"name":"foreign"}}`, f.id)
	f.up.create(snapshots, "foreign", "%s", snapshotSpec(f.id))
	f.up.addClaim("of-another-driver", from("foreign"))
	f.down.assertHolds("of-another-driver", "golden")
}

func TestEachOfTwoSyncersHandlesItsSnapshotsAndGetsTheirRestores(t *testing.T) {
	f := setUp(t, classes{waits: true}, classes{})
	other := &fixture{T: t, id: f.id, up: f.up, down: f.onThird(harness.Driver), options: f.secondOptions(upper)}
	here, there := f.start(), f.startWith(upper.syncer, third.syncer, other.options)
	f.up.addClaim("db", selectedFor(f.id))
	f.takeOf("db", "monday")
	equal(t, "the other syncer's writes", len(there.snapshotWrites()), 0)
	here.recorder.Reset()
	f.up.addClaim("logs", selectedFor(other.options.Owner))
	other.takeOf("logs", "tuesday")
	equal(t, "the first syncer's writes", len(here.snapshotWrites()), 0)
	here.awaitStats(syncer.SnapshotStats{Ready: 1})
	there.awaitStats(syncer.SnapshotStats{Ready: 1})

	for name, c := range map[string]struct {
		source func(*pvc)
		holds  string
	}{"restored": {from("monday"), "before"}, "cloned": {cloneOf("db"), "after"}} {
		// The pod may run behind either node, and prefers the one that lacks its data.
		f.up.addClaim(name, c.source)
		f.up.create(pods, name, `"spec":{"containers":[{"name":"app","image":"app"}],"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":%q}}],
			"affinity":{"nodeAffinity":{
				"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[{"key":%[2]q,"operator":"In","values":[%q,%q]}]}]},
				"preferredDuringSchedulingIgnoredDuringExecution":[{"weight":100,"preference":{"matchExpressions":[{"key":%[2]q,"operator":"In","values":[%[4]q]}]}}]}}}`,
			name, corev1.LabelHostname, f.id, other.options.Owner)
		f.up.awaitEvent(name, "SteeredToSource", "behind node "+f.id+",")
		equal(t, "the pod's node", f.up.awaitField(pods, name, "spec.nodeName", f.id).text("spec.nodeName"), f.id)
		f.down.assertHolds(name, c.holds)
	}
	equal(t, "claims in the other lower cluster", len(other.down.list(claims)), 1)
}

func TestLowerSnapshotThatWasTakenAgainIsNotRestoredFrom(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.options.Patience = 1
	r := f.start()
	monday := f.take()
	r.stop()
	saved := f.down.list(snapshots)[0]
	f.down.remove(snapshots, saved.GetName())
	f.down.restore(snapshots, saved, saved.GetName(), "")
	f.down.awaitReady(saved.GetName())

	f.start()
	f.up.addClaim("copy", from("monday"))
	f.up.awaitEvent("copy", "WaitingForLowerCluster", "create a content of another name")
	f.up.awaitEvent("monday", "LowerNameTaken", "create a content of another name")
	equal(t, "lower claims", len(f.down.list(claims)), 1)
	f.up.bringBack("again", monday.handle(), "Delete")
	f.up.assertRestores("again", "second-copy", f.down)
}

func TestSnapshotGoesThroughAChain(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	middle := f.onThird(syncer.StandInDriver)
	f.startWith(upper.syncer, third.syncer, f.options)
	f.startWith(third.syncer, lower.syncer, f.secondOptions(third))
	f.up.addClaim("db")
	f.down.write("db", "before")
	f.up.awaitBound("db")
	f.up.addSnapshot("monday", "db")
	f.up.awaitReady("monday")
	f.down.write("db", "after")
	f.up.assertRestores("monday", "copy", f.down)

	f.up.remove(snapshots, "monday")
	middle.awaitCount(contents, 0)
	f.down.awaitCount(contents, 0)
	equal(t, "snapshots in the storage system", len(lower.storage.Snapshots(f.id)), 0)
}
