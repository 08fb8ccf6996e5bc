package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
)

func TestRetiringTheTopOfAChainKeepsTheSourceOfARetainedClone(t *testing.T) {
	c, data := chainWithUnfilledClone(t)
	c.up.setPolicy(c.up.claim("clone").Spec.VolumeName, retain)
	c.up.deleteClaim("db")
	c.up.deleteClaim("clone")
	c.middle.awaitNoClaim("clone")
	c.low.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 && s.Retained == 1 })
	c.low.awaitQuiet()
	data.assertIntact()

	c.ownResults(c.high.Retire(t.Context(), syncer.RetireOptions{}))
	c.low.awaitQuiet()
	data.assertIntact()
}
