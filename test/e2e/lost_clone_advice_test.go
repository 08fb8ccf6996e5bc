package e2e

import "testing"

func TestSourceOfALostCloneSaysThatDeletingTheCloneGivesUpTheData(t *testing.T) {
	f := setUp(t, classes{})
	r, _ := f.misfillClone()
	volume := f.up.claim("db").Spec.VolumeName
	data := f.releaseSource(r)
	r.awaitPermanent(f.up.newPod("app", "clone"), "its disk is lost")
	f.up.awaitVolumeEvent(volume, "WaitingForLowerCluster", "Deleting the clone gives up the data")

	f.up.deleteClaim("clone")
	data.awaitDestroyed()
}
