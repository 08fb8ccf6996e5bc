package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	r, _ := f.startWithUnfilledClone()
	volume := f.up.claim("clone").Spec.VolumeName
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

func TestMovedCloneKeepsItsSourceWhenTheLowerNamespaceIsDeleted(t *testing.T) {
	f := setUp(t, classes{})
	r, data := f.startWithUnfilledClone()
	volume := f.up.claim("clone").Spec.VolumeName
	source, deleted := f.up.backUp("db"), f.down.claim("db")
	moved := f.moveClone()
	f.up.deleteClaim("clone")
	f.up.awaitNoVolume(volume)
	r.awaitQuiet()

	f.must(lower.Client.CoreV1().Namespaces().Delete(t.Context(), f.id, metav1.DeleteOptions{}))
	f.down.awaitNoClaim("db")
	moved.awaitEvent("clone", "DeletedBelow", "restore the source claim")
	moved.awaitQuiet()
	f.up.deleteClaim("db")
	f.up.awaitVolumeEvent(source.volume.Name, "DeletedBelow", "is kept for clone")
	data.assertIntact()

	moved.restoreClaim(source)
	moved.restoreVolume(source)
	f.down.awaitRebound(deleted, data)
	f.down.addPod(moved.preparePod(moved.newPod("app", "clone")), "")
	f.down.assertHolds("clone", data)
}

func TestSharedCloneKeepsItsSourceWhileItsSecondClusterIsDown(t *testing.T) {
	f := setUp(t, classes{})
	r, data := f.startWithUnfilledClone()
	moved := f.moveClone()
	moved.awaitEvent("clone", "SharedDisk", "")
	moved.stop()

	f.down.requestDeletion("clone")
	f.up.awaitEvent("clone", "DeletedBelow", "")
	r.awaitQuiet()
	f.up.deleteClaim("clone")
	r.awaitQuiet()
	source := f.up.claim("db").Spec.VolumeName
	f.up.deleteClaim("db")
	f.up.awaitVolumeEvent(source, "WaitingForLowerCluster", "stays until its clone")
	r.awaitQuiet()
	f.down.assertKeeps("db", data)
}
