package e2e

import "testing"

func TestReinstatedCloneThatGetsAFreeVolumeIsNotServedFromIt(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	f.provision("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	r = f.reinstall(r)

	wrong := f.down.addUsedVolume(lateClass, "")
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.down.assertHolds("clone", wrong)
	r.awaitQuiet()
	f.assertNotServedFrom(r, "clone", wrong)
}
