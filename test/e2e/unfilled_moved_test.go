package e2e

// Clones that an earlier release left unfilled, where they or their sources are restored into another upper cluster.

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// move restores a claim and its volume into another upper cluster, and starts a syncer there.
func (u *unfilled) move(claim string) holder {
	moved := holder{side: u.anotherUpper(nil)}
	saved := u.up.backUp(claim)
	moved.addClass(u.late, syncer.Provisioner, nil)
	moved.restoreClaim(saved)
	moved.restoreVolume(saved)
	moved.running = u.startWith(third.syncer, lower.syncer, u.options)
	moved.side.awaitBound(claim)
	moved.awaitQuiet()
	return moved
}

func TestDroppingAHolderKeepsTheSourceOfAnotherClustersLostClone(t *testing.T) {
	u, r, _ := setUpMisfilled(t)
	u.releaseSource(r)
	r.stop()
	moved := u.move("clone")

	u.finish("--drop-holder="+u.up.clusterID(), "--upper-kubeconfig", third.kubeconfig)
	moved.awaitQuiet()
	u.down.assertKeeps("db", u.data)
}

func TestMovedCloneKeepsItsSourceWhenItsLowerClaimIsDeleted(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	r, source := u.upgrade(), u.up.backUp("db")
	u.releaseSource(r)
	moved := u.move("clone")
	u.up.deleteClaim("clone")
	u.up.awaitNoVolume(u.clone)
	r.awaitQuiet()
	u.down.assertKeeps("db", u.data)

	u.down.requestDeletion("clone")
	moved.awaitQuiet()
	r.awaitQuiet()
	u.data.assertIntact()

	moved.restoreClaim(source)
	moved.restoreVolume(source)
	u.assertPodGetsTheData(moved.running, moved.side)
}

func TestMovedCloneKeepsItsSourceWhenTheLowerNamespaceIsDeleted(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	r, source, deleted := u.upgrade(), u.up.backUp("db"), u.down.claim("db")
	moved := u.move("clone")
	u.up.deleteClaim("clone")
	u.up.awaitNoVolume(u.clone)
	r.awaitQuiet()

	u.must(lower.Client.CoreV1().Namespaces().Delete(t.Context(), u.id, metav1.DeleteOptions{}))
	harness.Eventually(t, "the source's lower claim to go", func() error {
		claim, err := u.down.claims().Get(t.Context(), "db", metav1.GetOptions{})
		if err == nil && claim.UID != deleted.UID {
			return nil
		}
		return absent(claim, err)
	})
	moved.awaitQuiet()
	u.up.deleteClaim("db")
	u.up.awaitVolumeEvent(u.source, "WaitingForLowerCluster", "stays until volume "+u.clone+" is filled")
	r.awaitQuiet()
	u.data.assertIntact()

	moved.restoreClaim(source)
	moved.restoreVolume(source)
	moved.patchVolume(u.source, `{"spec":{"claimRef":{"uid":null}}}`) // The runbook's step for a volume without a lower claim.
	u.assertPodGetsTheData(moved.running, moved.side)
}

func TestSharedCloneKeepsItsSourceWhileItsSecondClusterIsDown(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	r := u.upgrade()
	moved := u.move("clone")
	moved.awaitEvent("clone", "SharedDisk", "")
	moved.stop()

	u.down.requestDeletion("clone")
	r.awaitQuiet()
	u.up.deleteClaim("clone")
	r.awaitQuiet()
	u.up.deleteClaim("db")
	u.up.awaitVolumeEvent(u.source, "WaitingForLowerCluster", "stays until volume "+u.clone+" is filled")
	r.awaitQuiet()
	u.down.assertKeeps("db", u.data)
}

func TestLostCloneKeepsASourceThatAnotherUpperClusterShares(t *testing.T) {
	u, r, _ := setUpMisfilled(t)
	u.down.deleteClaim("clone") // Only its upper volume is left to speak for it, and the other cluster cannot see that.
	u.down.awaitNoClaim("clone")
	moved := u.move("db")
	moved.running.awaitBound(1)

	u.releaseSource(r)
	moved.deleteClaim("db")
	moved.awaitNoVolume(u.source)
	r.awaitQuiet()
	u.down.assertKeeps("db", u.data)

	u.up.deleteClaim("clone")
	u.data.awaitDestroyed()
}
