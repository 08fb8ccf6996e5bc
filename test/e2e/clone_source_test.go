package e2e

import "testing"

// startWithUnfilledClone starts a syncer that serves the claim db and its clone, which is Bound and waits for a pod.
func (f *fixture) startWithUnfilledClone() (r *running, data file) {
	f.Helper()
	lateClass := f.addClasses("late", classes{lower: waits})
	r = f.start()
	_, data = f.provision("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	return r, data
}

func TestCloneIsNotFilledWithWhatTheNextClaimOfItsSourcesVolumeWrote(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	volume, data := f.provision("db")
	f.up.setPolicy(volume, retain)
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	// A lower claim is not made again for an upper one that is being deleted.
	f.up.addPod(f.up.newPod("writer", "db"), f.id)
	f.up.awaitScheduled("writer")
	f.up.requestDeletion("db")
	r.awaitQuiet()
	f.down.deleteClaim("db")
	f.up.deletePod("writer")
	f.up.awaitNoClaim("db")
	r.awaitQuiet()

	f.up.patchVolume(volume, `{"spec":{"claimRef":{"name":"other","uid":null,"resourceVersion":null}}}`)
	f.up.addClaim("other", toVolume(volume))
	f.up.awaitBound("other")
	f.up.awaitEvent("other", "WaitingForLowerCluster", "bind a claim named "+f.id+"/db")
	if _, err := r.PreparePod(t.Context(), f.up.newPod("app", "other")); err == nil {
		t.Fatal("a pod of another claim may write to the clone's only data")
	}

	f.up.deleteClaim("other")
	f.up.patchVolume(volume, `{"spec":{"claimRef":{"name":"db","uid":null,"resourceVersion":null}}}`)
	f.up.addClaim("db", toVolume(volume))
	f.down.assertKeeps(r.lowerName(f.up, "db"), data)
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.down.assertHolds("clone", data)
}

func TestLowerCloneDoesNotStayForASourceThatIsGone(t *testing.T) {
	f := setUp(t, classes{})
	r, data := f.startWithUnfilledClone()
	source := f.up.claim("db").Spec.VolumeName
	r.stop()
	f.down.requestDeletion("db")
	f.down.patchClaim("db", `{"metadata":{"finalizers":null}}`)
	data.awaitDestroyed()
	f.up.deleteClaim("db")
	f.up.forceOutVolume(source)

	f.start()
	f.down.requestDeletion("clone")
	f.down.awaitNoClaim("clone")
	f.up.awaitEvent("clone", "VolumeLost", "")
}
