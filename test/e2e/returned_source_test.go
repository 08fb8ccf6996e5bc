package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
)

// A provisioner looks the source up by name, so the source must come back under the name that the clone knows.
func TestCloneIsFilledOnceItsDeletedSourceIsBoundAgain(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	volume, data := f.provision("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	f.up.deleteClaim("db")
	r.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 })
	f.down.requestDeletion("db")
	f.up.awaitVolumeEvent(volume, "DeletedBelow", "bind a claim named "+f.id+"/db to volume "+volume+" again")

	f.up.patchVolume(volume, `{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}`)
	f.up.addClaim("db", toVolume(volume))
	source := r.lowerName(f.up, "db")
	f.down.assertKeeps(source, data)
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	if named := f.down.claim("clone").Spec.DataSource.Name; named != source {
		t.Fatalf("the clone is to be filled from lower claim %s, and its source is now %s", named, source)
	}
	f.down.assertHolds("clone", data)
}
