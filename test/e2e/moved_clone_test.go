package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
)

// moveClone restores the claim clone and its volume into another upper cluster, and starts a syncer there.
func (f *fixture) moveClone() holder {
	moved := holder{side: f.anotherUpper(nil)}
	saved := f.up.backUp("clone")
	moved.addClass(*saved.claim.Spec.StorageClassName, syncer.Provisioner, nil)
	moved.restoreClaim(saved)
	moved.restoreVolume(saved)
	moved.running = f.startWith(third.syncer, lower.syncer, f.options)
	moved.side.awaitBound("clone")
	moved.awaitQuiet()
	return moved
}

func TestDroppingAHolderKeepsTheSourceOfAnotherClustersLostClone(t *testing.T) {
	f := setUp(t, classes{})
	r, _ := f.misfillClone()
	data := f.releaseSource(r)
	r.stop()
	moved := f.moveClone()

	f.finish("--drop-holder="+f.up.clusterID(), "--upper-kubeconfig", third.kubeconfig)
	moved.awaitQuiet()
	f.down.assertKeeps("db", data)
}

func TestMovedCloneKeepsItsSourceWhenItsLowerClaimIsDeleted(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	f.provision("db")
	f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	volume := f.up.awaitBound("clone").Spec.VolumeName
	source := f.up.backUp("db")
	data := f.releaseSource(r)
	moved := f.moveClone()
	f.up.deleteClaim("clone")
	f.up.awaitNoVolume(volume)
	r.awaitQuiet()
	f.down.assertKeeps("db", data)

	f.down.requestDeletion("clone")
	moved.awaitEvent("clone", "DeletedBelow", "restore the source claim")
	r.awaitQuiet()
	data.assertIntact()

	moved.restoreClaim(source)
	moved.restoreVolume(source)
	f.down.addPod(moved.preparePod(moved.newPod("app", "clone")), "")
	f.down.assertHolds("clone", data)
}
