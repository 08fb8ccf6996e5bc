package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// The tests here race the syncer with the binder, for a claim that a kept volume fits.

func TestKeptVolumeThatTheSyncerHasNotSeenFreedKeepsItsData(t *testing.T) {
	f := setUp(t, classes{upper: retains})
	var gap watchGap
	r := f.startWith(gap.wrap(upper.syncer, "persistentvolumes"), lower.syncer, f.options)
	volume, data := f.provision("db")
	f.up.deleteClaim("db")
	r.awaitRetained(1)
	gap.begin()
	f.up.patchVolume(volume, `{"spec":{"claimRef":null}}`)
	f.up.awaitPhase(volume, corev1.VolumeAvailable)
	letBind := f.up.holdBinder()
	claim := f.up.addClaim("other")
	f.up.awaitPhase(volume, corev1.VolumeBound)
	f.up.volume("pvc-" + string(claim.UID))
	letBind()
	gap.end()
	f.up.label("other", "db") // This wakes the binder, which now has two volumes to choose from.

	got := f.up.awaitBound("other").Spec.VolumeName
	t.Log("CHOSE KEPT", got == volume)
	name := r.lowerName(f.up, "other")
	equal(t, "the pod gets the disk of the volume that the binder chose", f.down.fileOf(name).volume == data.volume, got == volume)
	r.awaitQuiet()
	data.assertIntact()
}

func TestNoDiskIsMadeForAnOlderClaimThatTheBinderIsGivingAKeptVolume(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db")
	r.stop()
	f.up.addClaim("other")
	f.up.awaitClaim("other", "to be passed to the provisioner", func(c *pvc) bool { return c.Annotations["volume.kubernetes.io/storage-provisioner"] != "" })
	f.up.deleteClaim("db")
	f.up.awaitPhase(volume, corev1.VolumeReleased)
	letBind := f.up.holdBinder()
	f.up.patchVolume(volume, `{"spec":{"claimRef":null}}`)
	f.up.awaitVolume(volume, "to be given to the other claim", func(v *pv) bool { return v.Spec.ClaimRef != nil && v.Status.Phase == corev1.VolumeBound })

	r = f.start()
	r.awaitResyncs()
	equal(t, "disks made before the binder is done", lower.disks.Made(f.id), 1)
	letBind()
	f.up.label("other", "db")
	t.Log("CHOSE KEPT", f.up.awaitBound("other").Spec.VolumeName == volume)
	r.awaitResyncs()
	data.assertIntact()
	f.down.assertHolds(r.lowerName(f.up, "other"), data)
}
