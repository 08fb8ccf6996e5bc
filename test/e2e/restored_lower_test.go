package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// It runs alone, because it takes the third cluster back in time. The restored lower claim names no holder, and so
// looks like one whose upper claim was deleted while its disk was being made.
func TestRetainedDiskSurvivesARestoreOfTheLowerEtcdToWhenItWasBeingMade(t *testing.T) {
	f := setUpAlone(t, classes{})
	f.down = f.on(third)
	f.down.addClass(f.id, harness.Driver, param(harness.ParamHold, harness.HoldProvisioning))
	r := f.startWith(upper.syncer, third.syncer, f.options)
	f.up.addClaim("db")
	f.down.claim("db")
	snapshot, err := third.SnapshotEtcd(t.Context())
	f.must(err)
	r.stop() // Each stop and start is a beat. A restore shows once it has undone two.
	r = f.startWith(upper.syncer, third.syncer, f.options)
	third.disks.Release(f.id)
	volume := f.up.awaitBound("db").Spec.VolumeName
	f.down.awaitHolder("db")
	data := f.down.write("db")
	f.up.setPolicy(volume, retain)
	f.up.deleteClaim("db")
	r.awaitRetained(1)
	f.up.deleteVolume(volume)
	f.up.awaitNoVolume(volume)
	r.stop()

	f.must(third.RestoreEtcd(t.Context(), snapshot))
	f.down.assertHolds("db", data)
	r = f.startWith(upper.syncer, third.syncer, f.options)
	r.await("the disk to be reported", func(s syncer.Stats) bool { return s.Orphans+s.Retained > 0 || data.check() != nil })
	data.assertIntact()
}
