package e2e

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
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

func TestVolumeThatTheBinderTookBackFromAClaimKeepsItsDisk(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db")
	r.stop()
	var mayBindNew atomic.Bool
	harness.MutatingWebhook(t, upper.Cluster, "persistentvolumeclaims", harness.InNamespace(f.id), func(c *pvc) error {
		if c.Name == "other" && c.Spec.VolumeName != "" && (c.Spec.VolumeName == volume || !mayBindNew.Load()) {
			return errors.New("the test holds the binder back")
		}
		return nil
	})
	var gap watchGap
	var blocked atomic.Bool
	blocked.Store(true)
	r = f.startWith(gap.wrap(withoutNewVolumes(upper.syncer, &blocked), "persistentvolumes"), lower.syncer, f.options)
	gap.begin()
	f.up.deleteClaim("db")
	f.up.awaitPhase(volume, corev1.VolumeReleased)
	f.up.patchVolume(volume, `{"spec":{"claimRef":null}}`)
	f.up.awaitPhase(volume, corev1.VolumeAvailable)
	made := "pvc-" + string(f.up.addClaim("other").UID)
	f.up.awaitPhase(volume, corev1.VolumeBound)
	blocked.Store(false)
	f.up.volume(made)
	r.stop()

	r = f.start()
	r.awaitResyncs()
	mayBindNew.Store(true)
	tries := 0
	await(f.up, "the binder to take the new volume", func() (*pvc, error) {
		tries++
		f.up.label("other", strconv.Itoa(tries))
		return f.up.claim("other"), nil
	}, func(c *pvc) bool { return c.Spec.VolumeName == made })
	await(f.up, "the kept volume to be held", func() (int, error) {
		data.assertIntact()
		return r.Stats().Orphans, nil
	}, func(n int) bool { return n == 1 })
	r.awaitQuiet()
	data.assertIntact()
}
