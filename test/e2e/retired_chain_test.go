package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
)

func TestRetiringTheTopOfAChainKeepsTheSourceOfARetainedClone(t *testing.T) {
	c := &chain{fixture: setUp(t, classes{})}
	c.middle = c.anotherUpper(nil)
	lateClass := c.addClasses("late", classes{lower: waits})
	c.middle.addClass(lateClass, syncer.Provisioner, nil)
	c.startBoth()
	_, data := c.provision("db")
	c.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	c.up.setPolicy(c.up.awaitBound("clone").Spec.VolumeName, retain)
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
