package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestClaimKeepsItsDiskWhenItsLowerClaimIsDeleted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ down, inUse, namespace bool }{
		"while running": {}, "while down": {down: true}, "under a pod": {inUse: true}, "with its namespace": {namespace: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			r := f.start()
			volume, data := f.provision("db")
			r.awaitBound(1)
			if c.inUse {
				f.down.addPod(f.down.newPod("app", "db"), "")
				f.down.awaitScheduled("app")
			}
			if c.down {
				r.stop()
			}
			deleted := f.down.claim("db")
			if c.namespace {
				f.must(lower.Client.CoreV1().Namespaces().Delete(t.Context(), f.id, metav1.DeleteOptions{}))
			} else {
				f.down.requestDeletion("db")
			}
			if c.inUse {
				f.up.awaitEvent("db", "DeletedBelow", "")
				f.down.deletePod("app")
			}
			if c.down {
				f.down.awaitReleasedByKubernetes("db")
				r = f.start()
			}

			f.down.awaitRebound(deleted, data)
			f.down.assertKeeps("db", data)
			f.up.awaitEvent("db", "DeletedBelow", "is made again")
			f.down.awaitPolicy(data.volume, remove)
			f.down.awaitProtected("db")
			r.awaitBound(1)
			equal(t, "upper policy", f.up.volume(volume).Spec.PersistentVolumeReclaimPolicy, remove)
			equal(t, "disks made", lower.disks.Made(f.id), 1)
			f.up.deleteClaim("db")
			data.awaitDestroyed()
		})
	}
}

// awaitReleasedByKubernetes waits until the cluster's own finalizer no longer holds a deleted claim.
func (s side) awaitReleasedByKubernetes(name string) {
	s.t.Helper()
	harness.Eventually(s.t, "claim "+name+" to lose its protection", func() error {
		claim, err := s.claims().Get(s.t.Context(), name, metav1.GetOptions{})
		if err == nil && !slices.Contains(claim.Finalizers, "kubernetes.io/pvc-protection") {
			return nil
		}
		return absent(claim, err)
	})
}

func TestLowerClaimDeletedBeforeItHadADiskIsMadeAgain(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	r := f.start()
	f.up.addClaim("db")
	r.awaitBound(1)
	f.down.deleteClaim("db")
	f.down.claim("db")
	f.down.addPod(r.preparePod(f.up.newPod("app", "db")), "")
	f.down.awaitBound("db")
	r.awaitBound(1)
}

func TestFinalizerDoesNotHoldAnOrphanThatIsDeletedBelow(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	f.provision("db")
	r.awaitBound(1)
	r.stop()
	f.abandon("db")
	f.start().awaitOrphans(1)
	f.down.deleteClaim("db")
}

func TestRetireRemovesTheLowerFinalizer(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, idle := f.provision("idle")
	_, deleted := f.provision("deleted")
	f.down.awaitProtected("idle")
	f.down.awaitProtected("deleted")
	r.stop()
	f.down.requestDeletion("deleted")

	_, err := r.Retire(t.Context(), syncer.RetireOptions{})
	f.must(err)
	f.down.deleteClaim("idle")
	for _, data := range []file{idle, deleted} {
		equal(t, "lower policy", f.down.awaitPhase(data.volume, corev1.VolumeReleased).Spec.PersistentVolumeReclaimPolicy, retain)
		data.assertIntact()
	}
}

func TestCommandLeavesTheLowerFinalizerOffOnRequest(t *testing.T) {
	f := setUp(t, classes{})
	p := f.command("--no-lower-finalizer")
	f.provision("db")
	f.terminate(p)
	equal(t, "has our finalizer", slices.Contains(f.down.claim("db").Finalizers, lowerFinalizer), false)
	f.down.deleteClaim("db")
}

func TestLowerClaimThatCameAndWentInAWatchGapIsReportedLost(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	f.resync = 0
	var gap watchGap
	r := f.startWith(upper.syncer, gap.wrap(lower.syncer, "persistentvolumeclaims"), f.options)
	gap.begin()
	f.up.addClaim("db")
	r.awaitBound(1)
	f.down.patchClaim("db", `{"metadata":{"finalizers":null}}`)
	f.down.deleteClaim("db")
	gap.end()
	f.up.awaitEvent("db", "VolumeLost", "no empty disk is put in its place")
	r.await("the loss to be counted", func(s syncer.Stats) bool { return s.Lost == 1 && s.Bound == 0 })
}
