package snapshot

import (
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// runbook runs one block of a runbook for the claim db. A variable given here replaces the fixture's.
func (f *fixture) runbook(heading string, block int, variables ...string) string {
	f.Helper()
	return harness.Shell(f, harness.Runbook(f, heading, block), append([]string{
		"UPPER=" + upper.Kubeconfig, "LOWER=" + lower.Kubeconfig, "NS=" + f.id, "CLAIM=db", "SNAPSHOT=monday", "SNAPSHOT_CLASS=" + f.id,
	}, variables...)...)
}

func TestRunbooksTakeRestoreKeepAndBringBack(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	f.up.addClaim("db")
	f.up.awaitBound("db")
	f.down.write("db", "before")
	f.runbook("Take and restore a snapshot", 0)
	f.down.write("db", "after")
	f.runbook("Take and restore a snapshot", 1, "CLAIM=copy", "CLASS="+f.id)
	f.down.assertHolds("copy", "before")
	f.up.awaitBound("copy")

	lines := strings.Fields(f.runbook("Bring a snapshot back", 0))
	handle := lines[len(lines)-1]
	r.awaitStats(syncer.SnapshotStats{Retained: 1})
	f.runbook("Bring a snapshot back", 1, "HANDLE="+handle)
	f.up.assertRestores("monday", "second-copy", f.down)
}
