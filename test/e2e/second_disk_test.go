package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestSlowDiskOfARunningSyncerIsNotMadeAgainByAnother(t *testing.T) {
	f := setUp(t, classes{lower: param(harness.ParamHold, harness.HoldProvisioning)})
	_, options := f.second()
	options.Patience = shortTurns
	f.start()
	f.up.addClaim("db")
	await(f.down, "provisioning to begin", func() (int, error) { return lower.disks.Held(f.id), nil }, func(n int) bool { return n == 1 })
	second := f.startWith(upper.syncer, third.syncer, options)
	for range 3 { // That outlasts a turn.
		second.awaitResyncs()
	}

	lower.disks.Release(f.id)
	f.up.awaitBound("db")
	f.down.awaitBound("db")
	equal(t, "disks made", lower.disks.Made(f.id)+third.disks.Made(f.id), 1)
}

// The first syncer has an empty disk for the claim, whose data is with the second.
func TestRestoredClaimGetsItsRetainedDiskAndNotTheUnusedOneOfAnotherSyncer(t *testing.T) {
	f := setUp(t, classes{retains, param(harness.ParamHold, harness.HoldProvisioning)})
	below, options := f.second()
	options.Patience = shortTurns
	first := f.start()
	f.up.addClaim("db")
	f.down.claim("db")
	first.stop()
	second := f.startWith(upper.syncer, third.syncer, options)
	saved := f.up.backUp("db")
	below.awaitHolder("db")
	data := below.write("db")
	lower.disks.Release(f.id)
	f.down.awaitBound("db")
	first = f.start()
	first.awaitOrphans(1)
	f.provision("bystander", selectedFor(f.id))

	f.up.deleteClaim("db")
	second.awaitRetained(1)
	f.up.deleteVolume(saved.volume.Name)
	second.await("the volume to go", func(s syncer.Stats) bool { return s.Retained+s.Releasing == 0 })
	first.awaitQuiet()

	// As a backup tool does, this leaves a volume alone that exists. The runbook then frees that for the claim.
	volumeExists := absent(f.up.volumes().Get(t.Context(), saved.volume.Name, metav1.GetOptions{})) != nil
	if f.up.restoreClaim(saved); !volumeExists {
		f.up.restoreVolume(saved)
	}
	f.up.awaitPhase(saved.volume.Name, corev1.VolumeReleased)
	f.runbook("Restore upper objects", 0)
	if owner := f.up.volume(f.up.awaitBound("db").Spec.VolumeName).Labels["tandem.internal/owner"]; owner != options.Owner {
		t.Fatalf("the claim has the empty disk of %q, in lower claim %s", owner, first.lowerName(f.up, "db"))
	}
	below.assertHolds(second.lowerName(f.up, "db"), data)
}
