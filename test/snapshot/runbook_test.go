package snapshot

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// runbook runs one block of a runbook for the claim db. A variable given here replaces the fixture's.
func (f *fixture) runbook(heading string, block int, variables ...string) string {
	f.Helper()
	return harness.Shell(f, harness.Runbook(f, heading, block), append([]string{
		"UPPER=" + upper.Kubeconfig, "LOWER=" + lower.Kubeconfig, "NS=" + f.id, "CLAIM=db", "SNAPSHOT=monday",
	}, variables...)...)
}

func TestRunbookKeepsASnapshotAndBringsItBack(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	f.take()
	f.up.assertRestores("monday", "copy", f.down)

	lines := strings.Fields(f.runbook("Bring a snapshot back", 0))
	handle := lines[len(lines)-1]
	r.awaitStats(syncer.SnapshotStats{Retained: 1})
	f.runbook("Bring a snapshot back", 1, "HANDLE="+handle)
	f.up.assertRestores("monday", "second-copy", f.down)
}

func TestRunbookFindsASnapshotWhoseLowerContentWasDeleted(t *testing.T) {
	f := setUp(t, classes{retains: true}, classes{})
	r := f.start()
	monday := f.take()
	r.stop()
	f.down.remove(snapshots, f.down.list(snapshots)[0].GetName())
	f.down.remove(contents, monday.lowerContent())
	f.start()
	f.up.awaitEvent("monday", "SnapshotLost", "the driver and handle in this content's annotation")

	const heading = "Find data whose lower object was deleted"
	var stored struct{ Driver, Handle string }
	must(t, json.Unmarshal([]byte(f.runbook(heading, 2)), &stored))
	f.runbook(heading, 3, "DRIVER="+stored.Driver, "HANDLE="+stored.Handle)
	f.down.awaitReady("found")
	f.down.assertRestores("found", "copy", f.down)
}

func TestRetainedSnapshotsDeletedLowerContentOutlivesTheUpperOne(t *testing.T) {
	f := setUp(t, classes{retains: true}, classes{})
	r := f.start()
	monday := f.take()
	f.down.startDeleting(contents, monday.lowerContent())
	f.up.remove(snapshots, "monday")
	f.up.remove(contents, monday.content.GetName())
	r.awaitStats(syncer.SnapshotStats{Orphans: 1})
	equal(t, "the orphan's content", r.SnapshotOrphans()[0].LowerContent, monday.lowerContent())
	equal(t, "the data that it names", lower.storage.Driver.Dir(f.down.get(contents, monday.lowerContent()).text("status.snapshotHandle")), monday.dir)
	monday.assertIntact()
}
