package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
)

// chain is one claim served through three clusters. The middle volume is one syncer's lower volume and the other's
// upper volume.
type chain struct {
	*fixture
	middle                  side
	high, low               *running
	topVolume, middleVolume string
	data                    file
}

func setUpChain(t *testing.T, ends classes) *chain {
	c := &chain{fixture: setUp(t, ends)}
	c.middle = c.anotherUpper(nil)
	c.startBoth()
	c.topVolume, c.data = c.provision("db")
	c.middleVolume = c.middle.awaitBound("db").Spec.VolumeName
	c.middle.awaitHolder("db")
	return c
}

// setUpChainWithWaitingClass starts no syncer. It returns a further class, which is WaitForFirstConsumer at the bottom.
func setUpChainWithWaitingClass(t *testing.T) (c *chain, late string) {
	c = &chain{fixture: setUp(t, classes{})}
	c.middle = c.anotherUpper(nil)
	late = c.addClasses("late", classes{lower: waits})
	c.middle.addClass(late, syncer.Provisioner, nil)
	return c, late
}

func (c *chain) startBoth() {
	options := c.options
	options.Owner += "-low"
	c.high, c.low = c.startWith(upper.syncer, third.syncer, c.options), c.startWith(third.syncer, lower.syncer, options)
}

func (c *chain) restartBoth() {
	c.high.stop()
	c.low.stop()
	c.startBoth()
}

func (c *chain) awaitPolicies(policy corev1.PersistentVolumeReclaimPolicy) {
	c.Helper()
	c.up.awaitPolicy(c.topVolume, policy)
	c.middle.awaitPolicy(c.middleVolume, policy)
	c.down.awaitPolicy(c.data.volume, policy)
}

func TestRetainCrossesAChainAndSurvivesRestarts(t *testing.T) {
	t.Parallel()
	for name, ends := range map[string]classes{"from the top": {upper: retains}, "from the bottom": {lower: retains}} {
		t.Run(name, func(t *testing.T) {
			c := setUpChain(t, ends)
			c.middle.awaitPolicy(c.middleVolume, retain)
			c.restartBoth()
			c.high.awaitResyncs()
			c.down.assertKeeps("db", c.data)
			c.awaitPolicies(retain)
			c.low.awaitBound(1)
			c.high.assertQuiet()

			c.up.deleteClaim("db")
			c.high.awaitRetained(1)
			c.low.awaitRetained(1)
			c.data.assertIntact()
			c.up.patchVolume(c.topVolume, `{"spec":{"claimRef":null}}`)
			c.up.addClaim("again", toVolume(c.topVolume))
			c.down.assertHolds("again", c.data)
			equal(t, "disks made", lower.disks.Made(c.id), 1)
		})
	}
}

func TestRetainIsUndoneThroughAChain(t *testing.T) {
	c := setUpChain(t, classes{})
	c.up.setPolicy(c.topVolume, retain)
	c.awaitPolicies(retain)
	c.restartBoth()
	c.up.setPolicy(c.topVolume, remove)
	c.awaitPolicies(remove)
	c.up.deleteClaim("db")
	c.data.awaitDestroyed()
	c.middle.awaitNoVolume(c.middleVolume)
	c.up.awaitNoVolume(c.topVolume)
}

func TestDeletionInTheMiddleOfAChainKeepsTheDisk(t *testing.T) {
	c := setUpChain(t, classes{})
	c.middle.awaitRebound(c.middle.requestDeletion("db"), c.data)
	c.up.awaitEvent("db", "DeletedBelow", "is made again")
	c.low.awaitBound(1)
	c.down.assertHolds("db", c.data)
	c.high.await("nothing to be lost", func(s syncer.Stats) bool { return s.Bound == 1 && s.Lost == 0 })
	c.awaitPolicies(remove)
	equal(t, "disks made", lower.disks.Made(c.id), 1)
}
