package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestClaimDeletedWhileProvisioningLeavesNoDiskAndOneThatMovedGetsIt(t *testing.T) {
	f := setUp(t, classes{waits, param(harness.ParamHold, harness.HoldProvisioning)})
	f.must(upper.AddNode(t.Context(), f.id+"-other", nil))
	r := f.start()
	f.up.addClaim("deleted", selectedFor(f.id))
	f.up.addClaim("moved", selectedFor(f.id))
	await(f.down, "provisioning to begin", func() (int, error) { return lower.disks.Held(f.id), nil }, func(n int) bool { return n == 2 })

	f.up.deleteClaim("deleted")
	f.up.patchClaim("moved", `{"metadata":{"annotations":{%q:%q}}}`, selectedNode, f.id+"-other")
	f.down.awaitNoClaim("deleted")
	r.awaitResyncs()
	none(t, "upper writes", r.above.Requests().Writes())
	lower.disks.Release(f.id)
	await(f.down, "provisioning to end", func() (int, error) { return lower.disks.Made(f.id), nil }, func(n int) bool { return n == 2 })
	f.up.awaitBound("moved")
	f.down.awaitDisks(1)
	f.down.write(r.lowerName(f.up, "moved")).assertIntact()
	equal(t, "orphans", len(r.Orphans()), 0)
}

func TestClaimDeletedWhileItsDiskIsMadeLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	for _, policy := range []corev1.PersistentVolumeReclaimPolicy{remove, retain} {
		for name, c := range map[string]struct{ restart, diskFirst bool }{
			"no restart": {}, "a restart before the disk": {restart: true}, "a restart after the disk": {true, true},
		} {
			t.Run(string(policy)+" with "+name, func(t *testing.T) {
				f := setUp(t, classes{func(c *class) { c.ReclaimPolicy = &policy }, param(harness.ParamHold, harness.HoldProvisioning)})
				r := f.start()
				volume := "pvc-" + string(f.up.addClaim("db").UID)
				one := func(n int) bool { return n == 1 }
				await(f.down, "provisioning to begin", func() (int, error) { return lower.disks.Held(f.id), nil }, one)
				if c.restart {
					r.stop()
				}
				f.up.deleteClaim("db")
				if c.diskFirst {
					lower.disks.Release(f.id)
					f.down.awaitBound("db")
				}
				if c.restart {
					r = f.start()
				}
				if policy == remove {
					f.down.awaitNoClaim("db")
				} else {
					r.await("the deletion to be seen", func(s syncer.Stats) bool { return s.Releasing+s.Retained == 1 })
				}
				lower.disks.Release(f.id)
				await(f.down, "provisioning to end", func() (int, error) { return lower.disks.Made(f.id), nil }, one)

				if policy == remove {
					f.down.awaitDisks(0)
					f.up.awaitNoVolume(volume)
					r.await("nothing to be left", func(s syncer.Stats) bool { return s.Pending+s.Releasing+s.Retained+s.Orphans == 0 })
					return
				}
				equal(t, "upper policy", f.up.awaitPhase(volume, corev1.VolumeReleased).Spec.PersistentVolumeReclaimPolicy, retain)
				r.awaitRetained(1)
				equal(t, "orphans", len(r.Orphans()), 0)
				f.up.patchVolume(volume, `{"spec":{"claimRef":null}}`)
				f.up.addClaim("again", toVolume(volume))
				f.down.write(r.lowerName(f.up, "again")).assertIntact()
				equal(t, "disks made", lower.disks.Made(f.id), 1)
			})
		}
	}
}
