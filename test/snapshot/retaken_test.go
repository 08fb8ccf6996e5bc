package snapshot

import (
	"strings"
	"testing"
)

// A lower snapshot that is created again from its manifest is of the source's present data.
func TestBoundRestoreIsNotFilledFromALowerSnapshotThatWasTakenAgain(t *testing.T) {
	f := setUp(t, classes{}, classes{waits: true})
	r := f.start()
	f.takeWaiting()
	f.up.addClaim("copy", from("monday"))
	f.up.awaitBound("copy")
	assertRefused := func() {
		t.Helper()
		if _, err := r.PreparePod(t.Context(), podOf(f.id, "copy")); err == nil || !strings.Contains(err.Error(), "is being deleted or has other data") {
			t.Errorf("PreparePod returned %v", err)
		}
	}

	snapshot := f.down.list(snapshots)[0]
	f.down.startDeleting(snapshots, snapshot.GetName())
	f.up.awaitEvent("monday", "DeletedBelow", "is being deleted")
	assertRefused()

	r.stop()
	f.down.patch(snapshots, snapshot.GetName(), `{"metadata":{"finalizers":null}}`)
	f.down.restore(snapshots, snapshot, snapshot.GetName(), "")
	f.down.awaitReady(snapshot.GetName())
	r = f.start()
	f.up.awaitEvent("monday", "LowerNameTaken", "create a content of another name")
	assertRefused()
}
