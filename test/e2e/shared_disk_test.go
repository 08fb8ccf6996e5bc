package e2e

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// holder is an upper cluster that has the claim db, and its syncer.
type holder struct {
	side
	*running
}

// sharedDisk is one disk whose claim and volume were copied to a second upper cluster.
type sharedDisk struct {
	*fixture
	original, copied holder
	volume           string
	data             file
}

// setUpSharedDisk leaves the original's syncer stopped, and the copy's running.
func setUpSharedDisk(t *testing.T, withVolume bool) *sharedDisk {
	s := &sharedDisk{fixture: setUp(t, classes{})}
	s.original = holder{s.up, s.start()}
	s.volume, s.data = s.provision("db")
	s.original.running.awaitBound(1)
	s.original.stop()

	s.copied.side = s.anotherUpper(nil)
	saved := s.up.backUp("db")
	s.copied.restoreClaim(saved)
	if withVolume {
		s.copied.restoreVolume(saved)
	}
	s.resume(&s.copied)
	s.copied.running.awaitBound(1)
	s.down.assertKeeps(s.copied.lowerName(s.copied.side, "db"), s.data)
	return s
}

func (s *sharedDisk) resume(h *holder) { h.running = s.startWith(h.syncer, lower.syncer, s.options) }

// assertSoleHolder shows that a holder has the disk, writes below, and may destroy it.
func (s *sharedDisk) assertSoleHolder(h holder) {
	s.Helper()
	s.down.assertKeeps("db", s.data)
	h.label("db", "sole")
	s.down.awaitLabel("db", "sole")
	s.down.assertKeeps(h.lowerName(h.side, "db"), s.data)
	h.deleteClaim("db")
	s.data.awaitDestroyed()
	equal(s.T, "disks made", lower.disks.Made(s.id), 1)
}

func TestOldUpperClusterCannotDestroyADiskThatMoved(t *testing.T) {
	t.Parallel()
	for name, withVolume := range map[string]bool{"claim and volume copied": true, "claim alone copied": false} {
		t.Run(name, func(t *testing.T) {
			s := setUpSharedDisk(t, withVolume)
			s.copied.stop()
			s.up.deleteClaim("db")
			s.up.awaitPhase(s.volume, corev1.VolumeReleased)
			s.resume(&s.original)
			s.up.awaitNoVolume(s.volume)
			s.down.assertKeeps("db", s.data)
			s.resume(&s.copied)
			s.assertSoleHolder(s.copied)
		})
	}
}

func TestOldUpperClusterDeletesNoOrphanThatAnotherHolds(t *testing.T) {
	s := setUpSharedDisk(t, true)
	s.abandon("db")
	s.options.DeleteOrphansAfter, s.options.MaxOrphanShare, s.options.OrphanInterval = 1, 1, 50*time.Millisecond
	s.resume(&s.original)
	s.provision("bystander")
	s.original.awaitResyncs()
	s.down.assertKeeps("db", s.data)
}

func TestTwoUpperClustersShareADiskWithoutAWriteLoop(t *testing.T) {
	s := setUpSharedDisk(t, true)
	s.original.label("db", "original")
	s.copied.label("db", "copy")
	s.resume(&s.original)
	s.original.awaitResyncs()
	// The copy takes the disk and sends its label.
	if writes := len(s.original.below.Requests().Writes()) + len(s.copied.below.Requests().Writes()); writes > 4 {
		t.Errorf("%d writes below, want 4 at most", writes)
	} else {
		s.down.awaitLabel("db", "copy")
		s.awaitEventOnEither("SharedDisk")
		s.copied.assertQuiet()
		s.down.assertKeeps(s.original.lowerName(s.up, "db"), s.data)
	}

	s.must(third.Client.CoreV1().Namespaces().Delete(t.Context(), s.id, metav1.DeleteOptions{}))
	s.copied.awaitNoVolume(s.volume)
	s.assertSoleHolder(s.original)
}

func (s *sharedDisk) awaitEventOnEither(reason string) {
	s.Helper()
	harness.Eventually(s.T, "Event "+reason, func() error {
		original, err1 := s.original.events("db")
		copied, err2 := s.copied.events("db")
		if slices.ContainsFunc(append(original, copied...), func(e corev1.Event) bool { return e.Reason == reason }) {
			return nil
		}
		return errors.Join(errors.New("neither claim has it"), err1, err2)
	})
}

func TestRetainOfEitherUpperClusterKeepsASharedDisk(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"original", "copy"} {
		t.Run(name, func(t *testing.T) {
			s := setUpSharedDisk(t, true)
			s.resume(&s.original)
			keeper, other := s.original, s.copied
			if name == "copy" {
				keeper, other = other, keeper
			}
			keeper.setPolicy(s.volume, retain)
			keeper.assertQuiet()
			keeper.deleteClaim("db")
			keeper.awaitPhase(s.volume, corev1.VolumeReleased)
			other.awaitResyncs()
			s.down.assertKeeps("db", s.data)

			other.deleteClaim("db")
			other.await("the release to end", func(s syncer.Stats) bool { return s.Bound+s.Pending+s.Releasing == 0 })
			keeper.awaitResyncs()
			s.data.assertIntact()
		})
	}
}

func TestSharedDiskGoesOnceBothClustersReleaseIt(t *testing.T) {
	s := setUpSharedDisk(t, true)
	s.resume(&s.original)
	s.original.requestDeletion("db")
	s.copied.requestDeletion("db")
	s.data.awaitDestroyed()
	s.original.awaitNoVolume(s.volume)
	s.copied.awaitNoVolume(s.volume)
}

func TestRetiringOneUpperClusterLeavesTheOtherItsDisk(t *testing.T) {
	s := setUpSharedDisk(t, true)
	s.resume(&s.original)
	_, err := s.original.Retire(t.Context(), syncer.RetireOptions{})
	s.must(err)
	s.copied.label("db", "copy")
	s.down.awaitLabel("db", "copy")
	s.down.awaitProtected("db")
	s.down.assertKeeps(s.copied.lowerName(s.copied.side, "db"), s.data)
}
