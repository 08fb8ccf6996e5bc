package e2e

import (
	"os"
	"testing"

	"github.com/tandem/tandem/syncer"
)

func TestRetiredCloneIsNotFilledWithWhatAnotherClaimWroteToItsSource(t *testing.T) {
	f := setUp(t, classes{})
	r, data := f.startWithUnfilledClone()
	f.up.deleteClaim("db")
	r.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 })
	f.ownResults(r.Retire(t.Context(), syncer.RetireOptions{}))

	r = f.start()
	f.down.offer("db", f.offerTo("other"))
	f.up.addClaim("other", toVolume("volume-of-"+f.id))
	await(f.up, "the offer to be taken or refused", func() (int, error) {
		events, err := f.up.events("other")
		return len(events), err
	}, func(n int) bool { return n > 0 })
	r.awaitQuiet()
	if _, err := r.PreparePod(t.Context(), f.up.newPod("app", "other")); err == nil {
		f.must(os.WriteFile(data.path, []byte("written by a pod of the other claim"), 0o600))
	}
	f.ownResults(r.Reinstate(t.Context(), syncer.ReinstateOptions{}))
	f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
	f.down.assertHolds("clone", data)
}
