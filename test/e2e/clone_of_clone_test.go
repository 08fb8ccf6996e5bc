package e2e

import "testing"

func TestUnfilledCloneIsNotFilledFromASourceThatGotAWrongDisk(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	f.provision("db")
	wrong := f.down.addUsedVolume(lateClass, "")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	f.up.addClaim("second", ofClass(lateClass), cloneOf("clone"))
	f.up.awaitBound("second")
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.up.awaitEvent("clone", "VolumeLost", "was not filled from its data source")
	r.awaitQuiet()

	if pod, err := r.PreparePod(t.Context(), f.up.newPod("reader", "second")); err == nil {
		f.down.addPod(pod, "")
		f.down.assertHolds("second", wrong)
		r.awaitQuiet()
		f.up.assertNoEvent("second", "Warning")
		t.Errorf("a pod of the second clone gets a copy of lower volume %s, with no warning", wrong.volume)
	}
}
