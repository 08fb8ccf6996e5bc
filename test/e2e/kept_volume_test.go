package e2e

import (
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The tests here race the syncer with the binder, for a claim that a kept volume fits. The binder writes the volume
// first and the claim last. If a second volume names the claim in between, it takes either, and releases the other.

// freeFor deletes claim db, and has the binder begin to give its volume, whose policy is Delete, to a waiting claim.
func (f *fixture) freeFor(claim, volume string) {
	f.up.deleteClaim("db")
	f.up.awaitPhase(volume, corev1.VolumeReleased)
	f.up.patchVolume(volume, `{"spec":{"claimRef":null}}`)
	f.up.awaitPhase(volume, corev1.VolumeAvailable)
	f.up.label(claim, "waiting") // This wakes the binder.
	f.up.awaitPhase(volume, corev1.VolumeBound)
}

func TestNoSecondVolumeIsMadeForAClaimThatIsHalfBound(t *testing.T) {
	t.Parallel()
	for name, begun := range map[string]bool{"before its lower claim is made": false, "after": true} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			r := f.start()
			volume, data := f.provision("db")
			r.stop()
			letBind := f.up.holdBinder()
			claim := f.up.addClaim("other")
			f.up.awaitClaim("other", "to be passed to the provisioner", func(c *pvc) bool { return len(c.Annotations) > 0 })
			if begun {
				var blocked atomic.Bool
				blocked.Store(true)
				r = f.startWith(withoutNewVolumes(upper.syncer, &blocked), lower.syncer, f.options)
				f.down.awaitBound("other")
				r.stop()
			}
			f.freeFor("other", volume)

			r = f.start()
			r.awaitResyncs()
			f.must(absent(f.up.volumes().Get(t.Context(), "pvc-"+string(claim.UID), metav1.GetOptions{})))
			letBind()
			f.up.label("other", "db")
			equal(t, "volume", f.up.awaitBound("other").Spec.VolumeName, volume)
			f.down.assertHolds(r.lowerName(f.up, "other"), data)
		})
	}
}
