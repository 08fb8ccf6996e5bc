package snapshot

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/csidriver"
	"github.com/tandem/tandem/test/harness"
)

func TestSnapshotCostsFiveWritesAndNothingAtRest(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	r.awaitStats(syncer.SnapshotStats{Ready: 1})
	// The sixth is for a lost race with a stock program, which writes to the same contents.
	writes := r.snapshotWrites()
	if len(writes)-len(writes.Refused()) != 5 || len(writes) > 6 {
		t.Errorf("the writes were:%s", writes)
	}

	r.stop()
	r = f.start()
	r.awaitStats(syncer.SnapshotStats{Ready: 1})
	f.up.patch(contents, monday.content.GetName(), `{"metadata":{"labels":{"looked":"at"}}}`)
	f.down.patch(contents, monday.lowerContent(), `{"metadata":{"labels":{"looked":"at"}}}`)
	f.up.addClaim("later") // By the time that this is bound, the syncer has seen both changes.
	f.up.awaitBound("later")
	r.stop()
	all := r.recorder.Requests()
	if made := slices.Concat(all.Writes(), all.LiveReads()).Where(func(r harness.Request) bool {
		return r.Resource == snapshots.Resource || r.Resource == contents.Resource
	}); len(made) > 0 {
		t.Errorf("at rest, and over a restart, it cost:%s", made)
	}
}

func TestSizeAndTimeComeUpBeforeReadiness(t *testing.T) {
	f := setUp(t, classes{}, classes{holdsSnapshots: true})
	r := f.start()
	f.up.addClaim("db", ofSize("3Gi"))
	f.up.awaitBound("db")
	f.up.addSnapshot("monday", "db")
	cut := f.up.awaitField(snapshots, "monday", "status.restoreSize", "3Gi")
	equal(t, "readiness", cut.text("status.readyToUse"), "false")
	r.awaitStats(syncer.SnapshotStats{Pending: 1})
	below := f.down.awaitCount(contents, 1)[0]
	equal(t, "creation time", f.up.contentOf(cut).text("status.creationTime"), below.text("status.creationTime"))
	equal(t, "lower policy", below.text("spec.deletionPolicy"), "Retain")

	lower.storage.Release(f.id)
	f.up.awaitReady("monday")
	r.awaitStats(syncer.SnapshotStats{Ready: 1})
}

func TestEachErrorOfTheDriverComesUpAndGoesAgain(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	f.up.addClaim("db")
	f.up.awaitBound("db")
	lower.storage.Fail(csidriver.Snapshotting, f.id, status.Error(codes.InvalidArgument, "the pool is full"))
	f.up.addSnapshot("monday", "db")
	f.up.addSnapshot("given-up", "db")
	f.up.awaitError("monday", "the pool is full")
	f.up.awaitEvent("monday", "SnapshotFailed", "the pool is full")
	r.awaitStats(syncer.SnapshotStats{Failed: 2})
	lower.storage.Fail(csidriver.Snapshotting, f.id, status.Error(codes.InvalidArgument, "the pool is offline"))
	f.up.awaitError("monday", "the pool is offline")

	f.up.startDeleting(snapshots, "given-up")
	f.down.awaitCount(snapshots, 1)
	lower.storage.Fail(csidriver.Snapshotting, f.id, nil)
	equal(t, "error", f.up.awaitReady("monday").text("status.error"), "")
	f.down.awaitCount(contents, 1)
	r.awaitStats(syncer.SnapshotStats{Ready: 1})
	equal(t, "snapshots in the storage system", len(lower.storage.Snapshots(f.id)), 1)
}

func TestClassThatIsMissingOrNotMappedIsAnError(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.options.SnapshotClasses[f.id+"-dangling"] = "no-such-class"
	r := f.start()
	f.up.addClaim("db")
	f.up.awaitBound("db")
	for name, message := range map[string]string{"dangling": "no-such-class", "unmapped": "Options.SnapshotClasses"} {
		f.up.create(snapshotClasses, f.id+"-"+name, `"driver":%q,"deletionPolicy":"Delete"`, syncer.StandInDriver)
		f.up.create(snapshots, name, `"spec":{"volumeSnapshotClassName":"%s-%s","source":{"persistentVolumeClaimName":"db"}}`, f.id, name)
		f.up.awaitError(name, message)
		f.up.remove(snapshots, name)
	}
	f.down.awaitCount(snapshots, 0)
	r.awaitStats(syncer.SnapshotStats{})
}

func TestSnapshotOfTheDefaultClassWaitsForTheDisk(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	const isDefault = `{"metadata":{"annotations":{"snapshot.storage.kubernetes.io/is-default-class":"%t"}}}`
	f.up.patch(snapshotClasses, f.id, isDefault, true)
	defer f.up.patch(snapshotClasses, f.id, isDefault, false)
	f.up.addClaim("db")
	f.up.awaitBound("db")
	f.up.create(snapshots, "monday", `"spec":{"source":{"persistentVolumeClaimName":"db"}}`)
	f.up.awaitEvent("monday", "WaitingForLowerCluster", "to get its disk")
	r.awaitStats(syncer.SnapshotStats{Pending: 1})
	f.down.awaitCount(snapshots, 0)

	f.down.consume("db")
	f.up.awaitReady("monday")
}

func TestMirroredVolumeIsSnapshottedAndRestored(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.options.Mirror = true
	f.start()
	f.take()
	equal(t, "upper driver", f.up.get(volumes, f.up.awaitBound("db").text("spec.volumeName")).text("spec.csi.driver"), harness.Driver)
	f.up.assertRestores("monday", "copy", f.down)
}

func TestGroupSnapshotIsRefusedAndCanBeDeleted(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	// Another driver's group has a status that a snapshot's content could not have.
	f.up.create(groupContents, f.id, `"spec":{"driver":"other.example.com","deletionPolicy":"Retain","source":{"volumeHandles":["a"]},"volumeGroupSnapshotRef":{"namespace":%q,"name":"other"}}`, f.id)
	_, err := f.up.client(groupContents).Patch(t.Context(), f.id, types.MergePatchType, []byte(`{"status":{"creationTime":"2026-01-01T00:00:00Z"}}`), metav1.PatchOptions{}, "status")
	must(t, err)
	f.start()
	f.up.addClaim("db", func(c *pvc) { c.Labels = map[string]string{"app": "db"} })
	f.up.awaitBound("db")
	f.up.create(groupClasses, f.id, `"driver":%q,"deletionPolicy":"Delete"`, syncer.StandInDriver)
	f.up.create(groups, "all", `"spec":{"volumeGroupSnapshotClassName":%q,"source":{"selector":{"matchLabels":{"app":"db"}}}}`, f.id)
	f.up.awaitField(groups, "all", "status.error.message", "take a VolumeSnapshot of each claim")
	f.up.remove(groups, "all")
	equal(t, "the other driver's error", f.up.get(groupContents, f.id).text("status.error"), "")
}

func TestClaimsAreServedWithoutTheCRDs(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	bare := &site{}
	t.Cleanup(func() { bare.Stop() })
	must(t, bare.start(t.Context(), harness.Options{Assets: harness.LowerAssets(), NoScheduler: true}, &harness.StorageOptions{}, bothRoles...))

	below := side{t, bare, f.id}.withNamespace(f.id)
	below.addStorageClass(f.id, harness.Driver, false)
	r := f.startWith(upper.syncer, bare.syncer, f.options)
	f.up.addClaim("db")
	f.up.awaitBound("db")
	f.up.addSnapshot("monday", "db")
	f.up.awaitError("monday", "in the lower cluster: failed to list")
	f.up.awaitError("monday", "install the snapshot CRDs there")
	f.up.remove(snapshots, "monday")
	r.stop()

	above := below.withNamespace(f.id + "-above")
	above.addStorageClass(above.namespace, syncer.StandInDriver, false)
	options := f.secondOptions(bare)
	options.Classes = map[string]string{above.namespace: f.id}
	f.startWith(bare.syncer, lower.syncer, options)
	above.addClaim("db")
	above.awaitBound("db")
	above.in(metav1.NamespaceDefault).awaitEvent(syncer.StandInDriver, "CannotWatch", "snapshots in the upper cluster")

	must(t, bare.StartSnapshotController(t.Context()))
	above.create(snapshotClasses, f.id, `"driver":%q,"deletionPolicy":"Delete"`, syncer.StandInDriver)
	above.create(snapshots, "monday", `"spec":{"volumeSnapshotClassName":%q,"source":{"persistentVolumeClaimName":"db"}}`, f.id)
	above.awaitReady("monday")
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
