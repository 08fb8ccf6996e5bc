package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
)

// offerAway leaves the claim db lost: its lower claim was an orphan and went to the claim heir, and then db and its
// volume were restored. So two upper volumes record that lower claim, and the heir's has the later name.
func (f *fixture) offerAway() (r *running, data file) {
	r = f.start()
	_, data = f.provision("db")
	saved := f.up.backUp("db")
	saved.volume.Spec.PersistentVolumeReclaimPolicy = retain
	r.stop()
	f.abandon("db")
	f.down.offer("db", f.offerTo("heir"))
	f.up.addClaim("heir", toVolume("volume-of-"+f.id))
	r = f.start()
	f.up.awaitEvent("heir", "OfferAccepted", "")
	f.up.restoreWithVelero(saved, false)
	f.up.awaitEvent("db", "VolumeLost", "now serves another upper volume")
	return r, data
}

func TestLostClaimNeverGetsTheDiskThatWasOfferedToAnother(t *testing.T) {
	t.Parallel()
	t.Run("reinstated while the other uses it", func(t *testing.T) {
		f := setUp(t, classes{})
		r, _ := f.offerAway()
		f.reinstall(r).assertNotPrepared(f.up.newPod("app", "db"))
	})
	t.Run("the lower cluster makes the Retain its own", func(t *testing.T) {
		f := setUp(t, classes{})
		r, data := f.offerAway()
		volume := f.up.awaitBound("heir").Spec.VolumeName
		f.up.deleteClaim("heir")
		f.up.deleteVolume(volume)
		f.up.awaitNoVolume(volume)
		r.awaitQuiet()
		r.assertNotPrepared(f.up.newPod("app", "db"))
		f.down.patchVolume(data.volume, `{"metadata":{"labels":{"tandem.internal/disk-owner":null}}}`)
		r.awaitQuiet()
		r.assertNotPrepared(f.up.newPod("app", "db"))
	})
}

// reinstall retires a syncer, starts the next, and has it reinstate what it can.
func (f *fixture) reinstall(r *running) *running {
	f.ownResults(r.Retire(f.Context(), syncer.RetireOptions{}))
	r = f.start()
	if _, err := r.Reinstate(f.Context(), syncer.ReinstateOptions{}); err != nil {
		f.Errorf("Reinstate: %v", err)
	}
	r.awaitQuiet()
	return r
}
