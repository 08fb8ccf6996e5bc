package snapshot

// What a lower driver needs to take a snapshot, and to serve its alias.

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestSnapshotOfANodesOwnSnapshotterIsRestoredInAnotherNamespace(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	edge := &site{}
	must(t, edge.start(t.Context(), harness.Options{Assets: harness.LowerAssets(), NoScheduler: true},
		&harness.StorageOptions{Snapshots: true, SnapshotterNode: lowerNode}, "lower", "lower-snapshots"))
	t.Cleanup(edge.Stop)
	f.down = side{t, edge, f.id}.withNamespace(f.id)
	f.down.addClasses(f.id, harness.Driver, classes{waits: true})
	f.startWith(upper.syncer, edge.syncer, f.options)
	monday := f.takeWaiting()

	elsewhere := f.up.withNamespace(f.id + "-b")
	elsewhere.bringBack("moved", monday.handle(), "Retain")
	elsewhere.addClaim("copy", from("moved"), ofClass(f.id))
	f.down.in(elsewhere.namespace).consume("copy")
	elsewhere.awaitBound("copy")
	f.down.in(elsewhere.namespace).assertHolds("copy", "before")
}

func TestAliasOutlivesTheLowerSnapshotClass(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.start()
	monday := f.take()
	f.down.remove(snapshotClasses, f.id)
	f.up.bringBack("again", monday.handle(), "Retain")
	f.up.assertRestores("again", "copy", f.down)
}

func TestClaimGetsTheCauseOfAnAliasThatFails(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.options.Patience = 1
	f.start()
	monday := f.take()
	// The class names a secret that does not exist, so the sidecar cannot ask the driver about the alias.
	f.down.patch(snapshotClasses, f.id, `{"parameters":{%q:"missing",%q:%q}}`, listSecret+"name", listSecret+"namespace", f.id)
	f.up.bringBack("again", monday.handle(), "Retain")
	f.up.addClaim("copy", from("again"))
	f.up.awaitEvent("copy", "WaitingForLowerCluster", `"missing" not found`)

	f.down.patch(snapshotClasses, f.id, `{"parameters":null}`)
	f.down.assertHolds("copy", "before")
}

const listSecret = "csi.storage.k8s.io/snapshotter-list-secret-"

func TestLowerClusterChoosesTheClassByTheDisksDriver(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.down.addClasses(f.id+"-other", "other.example.com", classes{})
	for _, class := range []string{f.id, f.id + "-other"} {
		f.down.patch(snapshotClasses, class, `{"metadata":{"annotations":{"snapshot.storage.kubernetes.io/is-default-class":"true"}}}`)
	}
	f.up.addClasses(f.id+"-other", syncer.StandInDriver, classes{})
	f.options.SnapshotClasses = map[string]string{f.id: "", f.id + "-other": f.id + "-other"}
	f.start()
	monday := f.take()
	equal(t, "the lower class", f.down.get(contents, monday.lowerContent()).text("spec.volumeSnapshotClassName"), f.id)

	f.up.create(snapshots, "astray", `"spec":{"volumeSnapshotClassName":%q,"source":{"persistentVolumeClaimName":"db"}}`, f.id+"-other")
	f.up.awaitError("astray", "is for driver other.example.com")
	f.up.awaitEvent("astray", "RequestRefused", "is for driver other.example.com")
	equal(t, "lower snapshots", len(f.down.list(snapshots)), 1)
}

func TestBlockSnapshotIsRestoredAsAFilesystemOnlyWithConsent(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.start()
	f.up.addClaim("db", func(c *pvc) { c.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) })
	monday := f.takeOf("db", "monday")
	f.up.addClaim("files", from("monday"))
	f.up.awaitEvent("files", "Unservable", "mode Block")
	equal(t, "lower claims", len(f.down.list(claims)), 1)

	const consent = `{"metadata":{"annotations":{"snapshot.storage.kubernetes.io/allow-volume-mode-change":"true"}}}`
	f.up.patch(contents, monday.content.GetName(), consent)
	f.up.awaitBound("files")
	f.down.assertHolds("files", "before")

	// The consent is that content's alone.
	f.up.bringBack("again", monday.handle(), "Retain")
	f.up.addClaim("more-files", from("again"))
	f.up.awaitEvent("more-files", "Unservable", "mode Block")
}
