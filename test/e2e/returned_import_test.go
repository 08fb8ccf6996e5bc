package e2e

import "testing"

// An imported lower claim has a name of its own, and that is the one by which a provisioner looks for the source.
func TestCloneIsFilledOnceItsImportedSourceIsBoundAgain(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	data := f.down.addDatabase("legacy")
	f.down.offer("legacy", f.offerTo("db"))
	volume := "volume-of-" + f.id
	f.up.addClaim("db", toVolume(volume))
	f.up.awaitBound("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	f.up.deleteClaim("db")
	f.up.awaitVolumeEvent(volume, "WaitingForLowerCluster", "stays until its clone")
	f.down.requestDeletion("legacy")
	f.up.awaitVolumeEvent(volume, "DeletedBelow", "bind a claim named "+f.id+"/db to volume "+volume+" again")

	f.up.patchVolume(volume, `{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}`)
	f.up.addClaim("db", toVolume(volume))
	f.down.assertKeeps(r.lowerName(f.up, "db"), data)
	equal(t, "the source's lower name", r.lowerName(f.up, "db"), "legacy")
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.down.assertHolds("clone", data)
}
