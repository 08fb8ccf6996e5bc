package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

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

// A provisioned volume that is reserved by name keeps its provisioned-by, and the binder does not mark it as bound by
// the controller. So its annotations are those of a disk that was just made for the claim.

func TestLoserOfARaceKeepsADiskThatWasReservedForItsLowerClaim(t *testing.T) {
	f := setUp(t, classes{})
	_, options := f.second()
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

	f.down.awaitNoClaim("db")
	harness.Eventually(t, "the disk to be kept as an orphan", func() error {
		if data.assertIntact(); len(r.Orphans()) == 0 {
			return errors.New("there is no orphan")
		}
		return nil
	})
}

func TestCloneIsNotServedFromAVolumeThatWasReservedForItsLowerClaim(t *testing.T) {
	f := setUp(t, classes{})
	f.start()
	f.provision("db")
	wrong := f.down.addUsedVolume(f.id, "clone")
	f.up.addClaim("clone", cloneOf("db"))
	f.down.assertHolds("clone", wrong)
	await(f.up, "the clone to be refused", func() ([]corev1.Event, error) {
		if f.up.claim("clone").Status.Phase == corev1.ClaimBound {
			t.Fatalf("the clone is Bound to lower volume %s, which was never filled from its source", wrong.volume)
		}
		return f.up.events("clone")
	}, func(all []corev1.Event) bool { return len(all) > 0 })
	f.up.awaitEvent("clone", "Unservable", "was not filled from its data source")
}
