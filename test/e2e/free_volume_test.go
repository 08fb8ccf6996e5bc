package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

// addUsedVolume leaves a provisioned volume with somebody's data Available in a class. It is reserved for the claim of
// a name, unless that is empty.
func (s side) addUsedVolume(class, reservedFor string) file {
	s.t.Helper()
	data := s.addDatabase("earlier")
	s.setPolicy(data.volume, retain)
	s.deleteClaim("earlier")
	s.awaitPhase(data.volume, corev1.VolumeReleased)
	if reservedFor == "" {
		s.patchVolume(data.volume, `{"spec":{"storageClassName":%q,"claimRef":null}}`, class)
	} else {
		s.patchVolume(data.volume, `{"spec":{"storageClassName":%q,"claimRef":{"name":%q,"uid":null,"resourceVersion":null}}}`, class, reservedFor)
	}
	s.awaitPhase(data.volume, corev1.VolumeAvailable)
	return data
}

// assertNotServedFrom fails if a pod of the upper claim gets a lower claim with the given data.
func (f *fixture) assertNotServedFrom(r *running, claim string, wrong file) {
	f.Helper()
	if pod, err := r.PreparePod(f.Context(), f.up.newPod("app", claim)); err == nil &&
		f.down.claim(pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName).Spec.VolumeName == wrong.volume {
		f.Errorf("a pod of %s gets lower volume %s, which was never filled from its source", claim, wrong.volume)
	}
}

func TestCloneIsFilledThoughAFreeVolumeFitsAndLeavesThatAlone(t *testing.T) {
	t.Parallel()
	for name, above := range map[string]func(*class){"with no pod": nil, "for a pod": waits} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			late := f.addClasses("late", classes{above, waits})
			strangers := f.down.addUsedVolume(late, "")
			f.down.setPolicy(strangers.volume, remove)
			untouched := f.down.volume(strangers.volume)
			r := f.start()
			_, data := f.provision("db")
			f.up.addClaim("clone", ofClass(late), cloneOf("db"))
			if above != nil {
				f.up.addPod(f.up.newPod("app", "clone"), f.id)
			}
			f.awaitFilled("clone", data)
			f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
			f.down.awaitScheduled("app")
			copied := f.down.fileOf("clone")

			if f.down.deletePod("app"); above != nil {
				f.up.deletePod("app")
			}
			f.up.deleteClaim("clone")
			copied.awaitDestroyed()
			strangers.assertIntact()
			equal(t, "version of the free volume", f.down.volume(strangers.volume).ResourceVersion, untouched.ResourceVersion)
		})
	}
}

// The binder gives such a volume to a claim as soon as that exists, whatever its data source.
func TestCloneGetsNoLowerClaimWhileTheBinderHasAVolumeForIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lower       func(*class)
		reservedFor string
	}{"free": {}, "reserved": {nil, "clone"}, "reserved in a waiting class": {waits, "clone"}} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			other := f.addClasses("other", classes{lower: c.lower})
			strangers := f.down.addUsedVolume(other, c.reservedFor)
			f.start()
			_, data := f.provision("db")
			f.up.addClaim("clone", ofClass(other), cloneOf("db"))
			f.up.awaitEvent("clone", "Unservable", "to a lower volume that exists")
			f.assertPending("clone")
			equal(t, "lower claims", len(f.down.allClaims()), 1)

			f.down.patchVolume(strangers.volume, `{"spec":{"storageClassName":%q,"claimRef":null}}`, f.id+"-aside")
			f.awaitFilled("clone", data)
			strangers.assertIntact()
		})
	}
}

// A provisioned volume that is reserved by name keeps its provisioned-by, and the binder does not mark it as bound by
// the controller. So its annotations are those of a disk that was just made for the claim, and only its age tells.
func TestCloneThatGetsAStrangersVolumeAllTheSameStaysPendingAndSparesIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ reserved, down bool }{
		"from the scheduler": {}, "by a reservation": {reserved: true}, "while the syncer is down": {down: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			late := f.addClasses("late", classes{lower: waits})
			strangers := f.down.addUsedVolume(f.id+"-aside", "")
			f.down.setPolicy(strangers.volume, remove)
			made := f.down.volume(strangers.volume).CreationTimestamp
			f.down.holdPlaceholders()
			r := f.start()
			f.provision("db")
			dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
			await(f.down, "the next second", func() (*pvc, error) {
				return f.down.claims().Create(t.Context(), f.down.newClaim("probe"), dryRun)
			}, func(c *pvc) bool { return c.CreationTimestamp.After(made.Time) })
			f.up.addClaim("clone", ofClass(late), cloneOf("db"))
			f.down.awaitPlaceholders(1)
			if c.down {
				r.stop()
			}
			if c.reserved {
				f.down.patchVolume(strangers.volume, `{"spec":{"storageClassName":%q,"claimRef":{"namespace":%q,"name":"clone"}}}`,
					late, f.id)
			} else {
				f.down.patchVolume(strangers.volume, `{"spec":{"storageClassName":%q}}`, late)
				f.down.addPod(f.down.newPod("strangers", "clone"), "")
				f.down.awaitScheduled("strangers")
				f.down.deletePod("strangers")
			}
			if f.down.assertHolds("clone", strangers); c.down {
				r = f.start()
			}
			f.up.awaitEvent("clone", "Unservable", "may have other data than its source")
			f.assertPending("clone")
			r.assertNotPrepared(f.up.newPod("app", "clone"))

			f.up.deleteClaim("clone")
			f.down.awaitNoClaim("clone")
			equal(t, "its policy", f.down.awaitPhase(strangers.volume, corev1.VolumeReleased).Spec.PersistentVolumeReclaimPolicy, retain)
			strangers.assertIntact()
		})
	}
}

func TestSyncerThatLosesItsTurnKeepsADiskThatWasReservedForItsLowerClaim(t *testing.T) {
	f := setUp(t, classes{})
	_, options := f.second()
	options.Patience = shortTurns
	data := f.down.addUsedVolume(f.id, "db")
	f.down.setPolicy(data.volume, remove)

	// The first syncer is slow to see its lower claim bound, and so the second makes the upper volume.
	var gap watchGap
	r := f.startWith(upper.syncer, gap.wrap(lower.syncer, "persistentvolumes"), f.options)
	gap.begin()
	f.up.addClaim("db")
	f.down.assertHolds("db", data)
	f.startWith(upper.syncer, third.syncer, options)
	f.up.awaitBound("db")
	gap.end()

	harness.Eventually(t, "the disk to be kept as an orphan", func() error {
		if data.assertIntact(); len(r.Orphans()) == 0 {
			return errors.New("there is no orphan")
		}
		return nil
	})
	r.awaitQuiet()
	f.down.assertKeeps("db", data)
}
