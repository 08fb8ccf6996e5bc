package e2e

import (
	"os"
	"testing"

	"github.com/tandem/tandem/syncer"
)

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

func TestSourceOfAnUnfilledCloneTakesNoOfferAfterReinstate(t *testing.T) {
	f := setUp(t, classes{})
	r, data := f.startWithUnfilledClone()
	f.up.deleteClaim("db")
	r.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 })
	r = f.reinstall(r)

	f.down.offer("db", f.offerTo("other")) // Reinstate advises this for the source.
	f.up.addClaim("other")
	r.awaitQuiet()
	if _, err := r.PreparePod(t.Context(), f.up.newPod("app", "other")); err == nil {
		f.must(os.WriteFile(data.path, []byte("written by a pod of the other claim"), 0o600))
	}
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.down.assertHolds("clone", data)
}
