package e2e

import "testing"

func TestCloneThatGotAFreeVolumeDuringAnUpgradeKeepsItsSource(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	old := f.oldCommand()
	f.provision("db")
	wrong := f.down.addUsedVolume(lateClass, "")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	old.Kill()
	f.down.addPod(f.down.newPod("app", "clone"), "")
	f.down.assertHolds("clone", wrong)

	r := f.start()
	f.up.awaitEvent("clone", "VolumeLost", "was not filled from its data source")
	f.down.awaitProtected("db")
	r.awaitQuiet()
	f.releaseSource(r).assertIntact()
}
