package e2e

import "testing"

func TestLostCloneKeepsItsSourceAfterTheUpperObjectsAreRestored(t *testing.T) {
	f := setUp(t, classes{})
	r, _ := f.misfillClone()
	r.awaitQuiet()
	r.stop()
	for _, name := range []string{"db", "clone"} {
		saved := f.up.backUp(name)
		f.abandon(name)
		f.up.restoreVolume(saved)
		f.up.restoreClaim(saved)
	}
	r = f.start()
	f.up.awaitBound("db")
	f.up.awaitBound("clone")
	r.lowerName(f.up, "db")
	r.awaitQuiet()

	f.releaseSource(r).assertIntact()
}
