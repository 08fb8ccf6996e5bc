package e2e

import "testing"

// misfillClone makes a Bound claim clone, whose lower claim gets a free volume and not the data of its source.
func (f *fixture) misfillClone() (r *running, wrong file) {
	lateClass := f.addClasses("late", classes{lower: waits})
	r = f.start()
	f.provision("db")
	wrong = f.down.addUsedVolume(lateClass, "")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	f.up.awaitBound("clone")
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.up.awaitEvent("clone", "VolumeLost", "was not filled from its data source")
	f.down.deletePod("app")
	return r, wrong
}

func TestCloneThatGotAFreeVolumeIsNotServedFromItOnceItsLowerClaimIsDeleted(t *testing.T) {
	f := setUp(t, classes{})
	r, wrong := f.misfillClone()
	f.down.deleteClaim("clone")
	r.awaitQuiet()
	if pod, err := r.PreparePod(t.Context(), f.up.newPod("app", "clone")); err == nil &&
		f.down.claim(pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName).Spec.VolumeName == wrong.volume {
		t.Errorf("a pod of the clone gets lower volume %s, which was never filled from its source", wrong.volume)
	}
}
