package snapshot

// The requests of backup tools, in their order, sent to one cluster and through the syncer.

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// tool is a backup tool at work on the claim db and its snapshot monday.
type tool struct {
	*fixture
	// front is the cluster that the tool talks to, and driver that cluster's CSI driver.
	front  side
	driver string
	// meanwhile sends requests that wait for no driver. The syncer may be down during them.
	meanwhile func(func())

	content, snapshot object
}

func (t *tool) handle() string { return t.content.text("status.snapshotHandle") }

// backUp leaves the data with no object upstairs, as Velero does.
func (t *tool) backUp() {
	t.meanwhile(t.retainAndDelete)
	t.front.awaitCount(contents, 0)
}

func (t *tool) retainAndDelete() {
	t.front.setPolicy(t.content.GetName(), "Retain")
	t.front.remove(snapshots, "monday")
	t.front.startDeleting(contents, t.content.GetName())
}

// restoreSnapshot makes Velero's content and snapshot, which it never deletes.
func (t *tool) restoreSnapshot() {
	t.snapshot.SetLabels(map[string]string{"velero.io/restore-name": "drill"})
	t.front.restore(contents, t.content, t.id+"-restore", contentSpecOf(t.driver, t.handle(), "Retain", t.id, "restore"))
	t.front.restore(snapshots, t.snapshot, "restore", snapshotSpec(t.id+"-restore"))
	t.front.awaitReady("restore")
}

// expire creates the saved content again with Delete, for a snapshot that does not exist, and deletes it.
func (t *tool) expire() {
	t.meanwhile(func() {
		name := t.id + "-expiry"
		t.front.restore(contents, t.content, name, contentSpecOf(t.driver, t.handle(), "Delete", "ns-"+t.id, "name-"+t.id))
		if t.driver == harness.Driver { // Its sidecar destroys only what it has seen.
			t.front.awaitField(contents, name, "status.readyToUse", "true")
		}
		t.front.startDeleting(contents, name)
	})
}

// copyTo makes a second content and snapshot in a namespace of the tool's own.
func (t *tool) copyTo(own side, policy string) {
	own.create(contents, own.namespace, "%s", contentSpecOf(t.driver, t.handle(), policy, own.namespace, "copy"))
	own.create(snapshots, "copy", "%s", snapshotSpec(own.namespace))
}

func (t *tool) read(own side) {
	own.addClaim("copy", from("copy"), ofClass(t.id))
	own.awaitBound("copy")
	t.down.in(own.namespace).assertHolds("copy", "before")
}

func (t *tool) deleteSnapshot(in side, name string) {
	content := in.contentOf(in.awaitReady(name)).GetName()
	t.meanwhile(func() {
		in.startDeleting(snapshots, name)
		await(t, "content "+content+" to be deleted", func() ([]object, error) { return in.list(contents), nil }, func(all []object) bool {
			return !slices.ContainsFunc(all, func(c object) bool { return c.GetName() == content && c.GetDeletionTimestamp() == nil })
		})
	})
}

// sequences has what is left of each in one cluster. The syncer leaves the same, or more for a reason that the manual gives.
var sequences = map[string]struct {
	run   func(*tool)
	stays bool
	// staysBecause is a row of the table under "Delete" in docs/snapshots.md, and lift takes that reason away.
	staysBecause string
	lift         func(*tool)
}{
	"backup": {run: (*tool).backUp, stays: true},
	"expiry": {run: func(t *tool) {
		t.backUp()
		t.expire()
	}},
	"restore": {stays: true, run: func(t *tool) {
		t.backUp()
		t.restoreSnapshot()
		t.front.assertRestores("restore", "restored", t.down)
	}},
	"restore and expiry": {run: func(t *tool) {
		t.backUp()
		t.restoreSnapshot()
		t.front.assertRestores("restore", "restored", t.down)
		t.expire()
	}},
	"expiry during a restore": {
		run: func(t *tool) {
			t.backUp()
			t.restoreSnapshot()
			t.front.addClaim("restored", from("restore"), ofSize("1Mi"))
			t.expire()
		},
		staysBecause: "A restore from it is unfinished",
		lift: func(t *tool) {
			t.front.remove(claims, "restored")
			t.front.assertRestores("restore", "restored", t.down)
		},
	},
	"data mover": {run: func(t *tool) {
		own := t.front.withNamespace(t.id + "-mover")
		t.meanwhile(func() {
			t.copyTo(own, "Delete")
			t.retainAndDelete()
		})
		t.read(own)
		own.remove(claims, "copy")
		t.deleteSnapshot(own, "copy")
	}},
	"export from a retained copy": {run: func(t *tool) {
		own := t.front.withNamespace(t.id + "-export")
		t.copyTo(own, "Retain")
		t.read(own)
		t.meanwhile(func() { own.remove(snapshots, "copy") })
		t.deleteSnapshot(t.front, "monday")
	}},
	"second snapshot": {
		run: func(t *tool) {
			own := t.front.withNamespace(t.id + "-second")
			t.copyTo(own, "Delete")
			own.awaitReady("copy")
			t.deleteSnapshot(t.front, "monday")
		},
		staysBecause: "A VolumeSnapshot that still exists is bound to that data",
		lift:         func(t *tool) { t.deleteSnapshot(t.front.in(t.id+"-second"), "copy") },
	},
}

func TestBackupToolsLeaveWhatTheyLeaveInOneCluster(t *testing.T) {
	t.Parallel()
	for name, sequence := range sequences {
		for _, way := range []string{"one cluster", "syncer", "syncer that is down"} {
			t.Run(name+"/"+way, func(t *testing.T) {
				tool, data := setUpTool(t, way)
				sequence.run(tool)
				differs := sequence.staysBecause != "" && way != "one cluster"
				if sequence.stays || differs {
					tool.letTimePass()
					data.assertIntact()
				}
				if differs {
					assertManualSays(t, "| "+sequence.staysBecause)
					sequence.lift(tool)
				}
				if !sequence.stays {
					data.awaitDestroyed()
				}
				for _, claim := range tool.down.list(claims) {
					if claim.GetName() == "restored" && sequence.staysBecause == "" {
						tool.down.assertHolds("restored", "before")
					}
				}
			})
		}
	}
}

func setUpTool(t *testing.T, way string) (*tool, taken) {
	f := setUp(t, classes{}, classes{})
	tool := &tool{fixture: f, front: f.up, driver: syncer.StandInDriver, meanwhile: func(requests func()) { requests() }}
	if way == "one cluster" {
		f.up, tool.front, tool.driver = f.down, f.down, harness.Driver
	} else if r := f.start(); way == "syncer that is down" {
		tool.meanwhile = func(requests func()) {
			r.stop()
			requests()
			r = f.start()
		}
	}
	data := f.take()
	tool.content, tool.snapshot = data.content, tool.front.get(snapshots, "monday")
	return tool, data
}

func assertManualSays(t *testing.T, text string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/snapshots.md")
	if must(t, err); !strings.Contains(string(page), text) {
		t.Errorf("docs/snapshots.md does not say %q", text)
	}
}
