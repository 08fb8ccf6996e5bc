package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestCloneIsNotServedFromAFreeVolumeThatItGotWhileTheSyncerWasDown(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	f.options.DisableLowerFinalizer = true
	r := f.start()
	f.provision("db")
	wrong := f.down.addUsedVolume(lateClass, "")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	pod := r.preparePod(f.up.newPod("app", "clone"))
	r.stop()
	f.down.addPod(pod, "")
	f.down.assertHolds("clone", wrong)
	f.down.deletePod("app")
	f.down.deleteClaim("clone")
	f.down.awaitPhase(wrong.volume, corev1.VolumeReleased)

	r = f.start()
	r.awaitQuiet()
	f.assertNotServedFrom(r, "clone", wrong)
}
