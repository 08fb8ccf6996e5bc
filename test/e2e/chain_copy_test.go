package e2e

import (
	"errors"
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestSourceOutlivesACopyThatIsUnderWayAtTheBottomOfAChain(t *testing.T) {
	c := &chain{fixture: setUp(t, classes{})}
	c.middle = c.anotherUpper(nil)
	slow := c.addClasses("slow", classes{lower: param(harness.ParamHold, harness.HoldProvisioning)})
	c.middle.addClass(slow, syncer.Provisioner, nil)
	c.startBoth()
	c.provision("bystander")
	_, data := c.provision("db")
	c.up.addClaim("clone", ofClass(slow), cloneOf("db"))
	await(c.down, "the copy to begin", func() (int, error) { return lower.disks.Held(slow), nil }, func(n int) bool { return n == 1 })
	c.up.deleteClaim("db")
	c.low.await("the source to be released", func(s syncer.Stats) bool { return s.Releasing > 0 || data.check() != nil })
	c.low.awaitQuiet()
	data.assertIntact()

	lower.disks.Release(slow)
	data.awaitDestroyed()
	harness.Eventually(t, "the clone to be Bound", func() error {
		if len(lower.disks.Disks(c.id)) == 1 && lower.disks.Made(c.id) == 3 {
			t.Fatal("the source and its finished copy are both destroyed")
		}
		if c.up.claim("clone").Spec.VolumeName == "" {
			return errors.New("it is Pending")
		}
		return nil
	})
	c.awaitFilled("clone", data)
}
