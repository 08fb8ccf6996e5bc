package e2e

import "testing"

func TestCloneOfAnUnfilledCloneWaitsUntilThatIsFilled(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	_, data := f.provision("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	f.up.addClaim("second", ofClass(lateClass), cloneOf("clone"))
	f.up.awaitEvent("second", "WaitingForLowerCluster", "be filled")

	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.up.awaitBound("second")
	f.down.addPod(r.preparePod(f.up.newPod("reader", "second")), "")
	f.down.assertHolds("second", data)
}

func TestUnfilledCloneIsNotFilledFromASourceThatGotAWrongDisk(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	f.provision("db")
	wrong := f.down.addUsedVolume(lateClass, "")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	f.up.addClaim("second", ofClass(lateClass), cloneOf("clone"))
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")

	f.up.awaitEvent("second", "Unservable", "has lost its disk")
	if _, err := r.PreparePod(t.Context(), f.up.newPod("reader", "second")); err == nil {
		t.Errorf("a pod of the second clone gets a copy of lower volume %s", wrong.volume)
	}
}
