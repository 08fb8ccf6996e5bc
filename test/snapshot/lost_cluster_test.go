package snapshot

// The runbook "The upper cluster is lost". The third cluster is the new one.

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// replacement is a new upper cluster, with the old one's owner.
type replacement struct {
	*fixture
	fresh side
	r     *running
}

func (f *fixture) loseUpperCluster(old *running) replacement {
	old.stop()
	fresh := f.onThird(syncer.StandInDriver)
	must(f, third.AddNode(f.Context(), f.id, nil))
	return replacement{f, fresh, f.startWith(third.syncer, lower.syncer, f.options)}
}

// commands is a PATH with kubectl, its plugin and the syncer.
func commands(t *testing.T) string {
	assets, err := filepath.Abs(harness.Assets())
	must(t, err)
	return "PATH=" + strings.Join([]string{
		assets, filepath.Dir(harness.Build(t, "../../examples/syncer")), filepath.Dir(harness.Build(t, "../../examples/kubectl-tandem")),
	}, ":")
}

func (n replacement) step(block int) string {
	n.Helper()
	return n.runbook("The upper cluster is lost", block, commands(n.T), "UPPER="+third.Kubeconfig, "OWNER="+n.id, "CLASS="+n.id,
		"LOWER_CLAIM=db", "OLD="+string(n.up.get(namespaces, metav1.NamespaceSystem).GetUID()),
		fmt.Sprintf("FLAGS=--owner %s --node %[1]s --class %[1]s=%[1]s --snapshot-class %[1]s=%[1]s", n.id))
}

const listOrphans, createClaim, dropOldCluster = 0, 1, 2

func TestLostUpperClusterIsRestoredFromItsBackup(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	monday := f.take()
	f.up.addClaim("log")
	volume := f.up.get(volumes, f.up.awaitBound("log").text("spec.volumeName"))
	f.down.write("log", "lines")
	saved, oldDisk := f.up.get(snapshots, "monday"), f.down.fileOf("db")
	n := f.loseUpperCluster(r)

	unstructured.RemoveNestedField(volume.Object, "spec", "claimRef", "uid")
	n.fresh.restore(volumes, volume, volume.GetName(), "")
	n.fresh.addClaim("log", toVolume(volume.GetName()))
	saved.SetLabels(map[string]string{"velero.io/restore-name": "disaster"})
	n.fresh.restore(contents, monday.content, f.id+"-restore", contentSpec(monday.handle(), "Retain", f.id, "restore"))
	n.fresh.restore(snapshots, saved, "restore", snapshotSpec(f.id+"-restore"))
	n.fresh.addClaim("db", from("restore"))
	n.fresh.awaitBound("db")
	n.r.assertPodGets(f.down, "db", "before")
	f.down.assertHolds("db", "after")
	n.r.assertPodGets(f.down, "log", "lines")

	disk := f.down.awaitBound("db").text("spec.volumeName")
	n.step(dropOldCluster)
	f.down.awaitField(volumes, disk, "status.phase", "Released")
	equal(t, "the old disk is listed", strings.Contains(n.step(listOrphans), "pv/"+disk), true)
	data, err := os.ReadFile(oldDisk)
	must(t, err)
	equal(t, "the old disk", string(data), "after")
	monday.assertIntact()
}

func TestLostUpperClusterIsRebuiltWithoutABackup(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	f.take()
	n := f.loseUpperCluster(r)

	equal(t, "the claim is listed", strings.Contains(n.step(listOrphans), f.id+"/db"), true)
	n.step(createClaim)
	n.r.assertPodGets(f.down, "db", "after")

	n.step(dropOldCluster)
	handle := regexp.MustCompile(`snapshotHandle (\S+),`).FindStringSubmatch(n.step(listOrphans))
	if handle == nil {
		t.Fatal("the snapshot is not listed")
	}
	f.runbook("Bring a snapshot back", 1, "UPPER="+third.Kubeconfig, "HANDLE="+handle[1])
	n.fresh.assertRestores("monday", "copy", f.down)
	n.r.assertPodGets(f.down, "db", "after")
}

func TestDataThatTheLastReleaseKeptForGoodStaysUntilItIsGivenUp(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	old := f.startUnfilledRelease(upper, lower, f.id)
	monday := f.take()
	kept := f.up.bringBack("kept", monday.handle(), "Retain")
	f.up.awaitReady("kept")
	f.up.remove(snapshots, "kept")
	f.up.remove(contents, kept)
	old.Kill()

	r := f.start()
	f.up.remove(snapshots, "monday")
	r.awaitStats(syncer.SnapshotStats{Retained: 1})
	monday.assertIntact()

	listing := f.runbook("The upper cluster is lost", listOrphans, commands(t), "OWNER="+f.id)
	_, giveUp, found := strings.Cut(listing, "run in the lower cluster: ")
	if !found {
		t.Fatalf("no command gives the data up:\n%s", listing)
	}
	harness.Shell(t, giveUp, "KUBECONFIG="+lower.Kubeconfig)
	monday.awaitDestroyed()
}
