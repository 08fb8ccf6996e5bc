package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
)

// assertNotServedFrom fails if a pod of the upper claim gets a lower claim with the given data.
func (f *fixture) assertNotServedFrom(r *running, claim string, wrong file) {
	f.Helper()
	if pod, err := r.PreparePod(f.Context(), f.up.newPod("app", claim)); err == nil &&
		f.down.claim(pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName).Spec.VolumeName == wrong.volume {
		f.Errorf("a pod of %s gets lower volume %s, which was never filled from its source", claim, wrong.volume)
	}
}

// releaseSource deletes the claim db, and returns its data once the syncer has nothing more to do.
func (f *fixture) releaseSource(r *running) file {
	data := f.down.fileOf("db")
	f.up.deleteClaim("db")
	r.await("the source to be given up", func(s syncer.Stats) bool { return s.Releasing == 1 || data.check() != nil })
	r.awaitQuiet()
	return data
}

func TestCloneWithAWrongDiskStaysLostWhenItsUpperVolumeIsMadeAgain(t *testing.T) {
	f := setUp(t, classes{})
	r, wrong := f.misfillClone()
	data := f.releaseSource(r)
	volume := f.up.claim("clone").Spec.VolumeName
	r.stop()
	f.up.forceOutVolume(volume)

	r = f.start()
	r.awaitQuiet()
	f.assertNotServedFrom(r, "clone", wrong)
	r.awaitQuiet()
	f.down.assertKeeps("db", data)
}
