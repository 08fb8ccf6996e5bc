package e2e

// Until a clone of an earlier release is filled, its source has the only copy of its data, whatever else happens to that.

import (
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
)

func TestUnfilledCloneIsNotFilledWithWhatTheNextClaimOfItsSourcesVolumeWrote(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	r := u.upgrade()
	u.up.setPolicy(u.source, retain)
	// A lower claim is not made again for an upper one that is being deleted.
	u.up.addPod(u.up.newPod("writer", "db"), u.id)
	u.up.awaitScheduled("writer")
	u.up.requestDeletion("db")
	r.awaitQuiet()
	u.down.deleteClaim("db")
	u.up.deletePod("writer")
	u.up.awaitNoClaim("db")
	r.awaitQuiet()

	u.bindAgain(u.source, "other")
	r.awaitQuiet()
	if _, err := r.PreparePod(t.Context(), u.up.newPod("app", "other")); err == nil {
		t.Fatal("a pod of another claim may write to the clone's only data")
	}
	u.up.deleteClaim("other")
	u.bindAgain(u.source, "db")
	u.down.assertKeeps(r.lowerName(u.up, "db"), u.data)
	u.assertPodGetsTheData(r, u.up)
}

// A provisioner looks the source up by name, so the source must come back under the name that the clone knows.
func TestUnfilledCloneIsFilledOnceItsSourceThatWasDeletedBelowIsBoundAgain(t *testing.T) {
	t.Parallel()
	for name, lowerName := range map[string]string{"provisioned": "db", "imported": "legacy"} {
		t.Run(name, func(t *testing.T) {
			u := &unfilled{fixture: setUp(t, classes{})}
			u.late = u.addClasses("late", classes{lower: waits})
			u.down.holdPlaceholders()
			u.old = u.commandAt(unfilledRelease)
			if name == "imported" {
				u.source, u.data = "volume-of-"+u.id, u.down.addDatabase(lowerName)
				u.down.offer(lowerName, u.offerTo("db"))
				u.up.addClaim("db", toVolume(u.source))
			} else {
				u.source, u.data = u.provision("db")
			}
			u.addClone("clone")
			r := u.upgrade()
			u.releaseSource(r)
			u.down.requestDeletion(lowerName)
			u.up.awaitVolumeEvent(u.source, "WaitingForLowerCluster", "bind a claim of its old name to this volume")
			r.awaitQuiet()

			u.bindAgain(u.source, "db")
			equal(t, "the source's lower name", r.lowerName(u.up, "db"), lowerName)
			u.down.assertKeeps(lowerName, u.data)
			u.assertPodGetsTheData(r, u.up)
		})
	}
}

func TestDataOfAnUnfilledCloneSurvivesTheDeletionOfEveryLowerClaim(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	r := u.upgrade()
	u.releaseSource(r)
	u.down.requestDeletion("db")
	u.down.deleteClaim("clone")
	r.awaitQuiet()
	u.down.patchClaim("db", `{"metadata":{"finalizers":null}}`)
	u.down.awaitNoClaim("db")
	r.awaitQuiet()
	u.data.assertIntact()

	u.bindAgain(u.source, "db")
	u.assertPodGetsTheData(r, u.up)
}

func TestUnfilledCloneWhoseSourceIsGoneIsLost(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	u.old.Kill()
	u.down.requestDeletion("db")
	u.down.patchClaim("db", `{"metadata":{"finalizers":null}}`)
	u.data.awaitDestroyed()
	u.up.deleteClaim("db")
	u.up.forceOutVolume(u.source)

	u.upgrade()
	u.down.requestDeletion("clone")
	u.down.awaitNoClaim("clone")
	u.up.awaitEvent("clone", "VolumeLost", "")
}

func TestSourceOfAnUnfilledCloneTakesNoOfferAfterRetire(t *testing.T) {
	t.Parallel()
	for name, reinstateFirst := range map[string]bool{"before Reinstate": false, "after Reinstate": true} {
		t.Run(name, func(t *testing.T) {
			u := setUpUnfilled(t, unfilledRelease)
			r := u.upgrade()
			u.releaseSource(r)
			u.ownResults(r.Retire(t.Context(), syncer.RetireOptions{}))
			r = u.start()
			if reinstateFirst {
				u.ownResults(r.Reinstate(t.Context(), syncer.ReinstateOptions{}))
			}
			u.down.offer("db", u.offerTo("other"))
			u.up.addClaim("other", toVolume("volume-of-"+u.id))
			u.awaitAnswerToOffer("other")
			r.awaitQuiet()
			if _, err := r.PreparePod(t.Context(), u.up.newPod("app", "other")); err == nil {
				u.must(os.WriteFile(u.data.path, []byte("written by a pod of the other claim"), 0o600))
			}
			if !reinstateFirst {
				u.ownResults(r.Reinstate(t.Context(), syncer.ReinstateOptions{}))
			}
			u.assertPodGetsTheData(r, u.up)
		})
	}
}

func TestReinstatedCloneThatGetsAFreeVolumeIsNotServedFromIt(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	r := u.reinstall(u.upgrade())
	wrong := u.misfill()
	r.awaitQuiet()
	u.assertNotServedFrom(r, "clone", wrong)
}

// setUpUnfilledChain upgrades a chain whose top syncer takes the clone for filled, because the middle volume is Bound.
func setUpUnfilledChain(t *testing.T) *chain {
	c, late := setUpChainWithWaitingClass(t)
	c.down.holdPlaceholders()
	high := c.commandAt(unfilledRelease, "--lower-kubeconfig", third.kubeconfig)
	low := c.commandAt(unfilledRelease, "--upper-kubeconfig", third.kubeconfig, "--owner", c.id+"-low")
	_, c.data = c.provision("db")
	c.up.addClaim("clone", ofClass(late), cloneOf("db"))
	c.up.awaitBound("clone")
	c.middle.awaitHolder("clone")
	high.Kill()
	low.Kill()
	c.startBoth()
	return c
}

func TestUnfilledCloneIsFilledAfterTheDeletionOfItsNamespaceInTheMiddleOfAChain(t *testing.T) {
	c := setUpUnfilledChain(t)
	c.up.deleteClaim("db")
	c.low.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 })
	deleted := c.middle.claim("clone")
	c.must(third.Client.CoreV1().Namespaces().Delete(t.Context(), c.id, metav1.DeleteOptions{}))
	c.middle.awaitRebound(deleted, c.data)
	c.low.awaitQuiet()
	c.data.assertIntact()
	c.down.letFill("clone")
	c.down.assertHolds("clone", c.data)
}

func TestRetiringTheTopOfAChainKeepsTheSourceOfARetainedClone(t *testing.T) {
	c := setUpUnfilledChain(t)
	c.up.setPolicy(c.up.claim("clone").Spec.VolumeName, retain)
	c.up.deleteClaim("db")
	c.up.deleteClaim("clone")
	c.middle.awaitNoClaim("clone")
	c.low.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 && s.Retained == 1 })
	c.ownResults(c.high.Retire(t.Context(), syncer.RetireOptions{}))
	c.low.awaitQuiet()
	c.data.assertIntact()
}
