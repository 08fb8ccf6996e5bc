package finalizer_test

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/finalizer"
)

func TestReferrerInAnotherNamespaceBlocksAtTheCostOfTwoWritesAndOneList(t *testing.T) {
	t.Parallel()
	garden, project := newSpace(t), newSpace(t)
	h := garden.startHost(hostOptions{from: project.ns})
	h.create(quota, "q", "")
	project.create(binding, "b", h.key("q"))
	h.awaitFinalizers("q", name)
	h.awaitReferrers(1)
	h.delete(quota, "q")
	h.awaitHeld("q", "DeletionBlocked", "blocked by SecretBinding "+project.key("b"))
	held := h.guard.Held()
	if len(held) != 1 || !held[0].Since.Equal(h.get(quota, "q").GetDeletionTimestamp().Time) || h.reads.Load() != 0 || h.writes.Load() != 1 {
		t.Fatalf("held %+v after %d reads and %d writes", held, h.reads.Load(), h.writes.Load())
	}
	project.delete(binding, "b")
	h.awaitGone("q")
	if h.reads.Load() != 1 || h.writes.Load() != 2 {
		t.Fatalf("%d reads and %d writes", h.reads.Load(), h.writes.Load())
	}
}

func TestLiveListHoldsWhatALaggingCacheMisses(t *testing.T) {
	t.Parallel()
	h := newSpace(t).startHost(hostOptions{})
	h.referrers.beginGap()
	h.create(binding, "b", h.key("q"))
	h.terminating("q", name)
	h.awaitHeld("q", "DeletionBlocked", h.key("b"))
	if stats := h.refs.Stats(); stats.Referrers != 0 {
		t.Fatalf("the cache did not lag: %+v", stats)
	}
	h.referrers.endGap()
	h.awaitReferrers(1)
	h.delete(binding, "b")
	h.awaitGone("q")
}

func TestSameNamespaceListsOnlyBesideTheTarget(t *testing.T) {
	t.Parallel()
	s, elsewhere := newSpace(t), newSpace(t)
	h := s.startHost(hostOptions{from: s.ns, references: finalizer.ReferencesOptions{SameNamespace: true}})
	h.referrers.beginGap()
	h.create(binding, "b", h.key("held"))
	elsewhere.create(binding, "b", h.key("free"))
	h.terminating("held", name)
	h.terminating("free", name)
	h.awaitHeld("held", "DeletionBlocked", h.key("b"))
	h.awaitGone("free")
}

func TestFailingListHoldsTheTarget(t *testing.T) {
	t.Parallel()
	h := newSpace(t).startHost(hostOptions{})
	h.listsFail.Store(true)
	h.terminating("q", name)
	h.awaitHeld("q", "BlockerFailed", "not supported: unknown")
	h.listsFail.Store(false)
	h.awaitGone("q")
}

func TestEditedReferenceReleasesTheOldTargetAndHoldsTheNew(t *testing.T) {
	t.Parallel()
	h := newSpace(t).startHost(hostOptions{})
	h.create(binding, "r", h.key("a"))
	h.create(quota, "b", "", name)
	h.terminating("a", name)
	h.awaitHeld("a", "DeletionBlocked", h.key("r"))
	h.patch(binding, "r", fmt.Sprintf(`{"spec":{"quotas":%q}}`, h.key("b")))
	h.awaitGone("a")
	h.delete(quota, "b")
	h.awaitHeld("b", "DeletionBlocked", h.key("r"))
	h.delete(binding, "r")
	h.awaitGone("b")
}

func TestTwoReferrersThatGoTogetherReleaseTheirTarget(t *testing.T) {
	t.Parallel()
	h := newSpace(t).startHost(hostOptions{})
	h.create(binding, "r0", h.key("q"))
	h.create(binding, "r1", h.key("q"))
	h.awaitReferrers(2)
	h.terminating("q", name)
	h.awaitHeld("q", "DeletionBlocked", h.key("r1"))
	h.inParallel(2, func(i int) error {
		return h.api(binding).Delete(t.Context(), fmt.Sprint("r", i), metav1.DeleteOptions{})
	})
	h.awaitGone("q")
}

func TestReferrersReplacedOrDeletedDuringAWatchGapReleaseTheirTargets(t *testing.T) {
	t.Parallel()
	h := newSpace(t).startHost(hostOptions{})
	h.create(binding, "replaced", h.key("a"))
	h.create(binding, "deleted", h.key("c"))
	h.awaitReferrers(2)
	h.terminating("a", name)
	h.terminating("c", name)
	h.awaitHeld("a", "DeletionBlocked", h.key("replaced"))
	h.awaitHeld("c", "DeletionBlocked", h.key("deleted"))

	h.referrers.beginGap()
	h.delete(binding, "replaced")
	h.delete(binding, "deleted")
	h.create(binding, "replaced", h.key("b"))
	h.referrers.endGap()
	h.awaitGone("a")
	h.awaitGone("c")
	h.terminating("b", name)
	h.awaitHeld("b", "DeletionBlocked", h.key("replaced"))
}

func TestTerminatingReferrersBlockUnlessCyclesAreToBeBroken(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.create(quota, "a", s.key("b"), name)
	s.create(quota, "b", s.key("a"), name)
	s.delete(quota, "a")
	s.delete(quota, "b")
	stop := s.newHost(hostOptions{referrers: quota}).start()
	s.awaitHeld("a", "DeletionBlocked", s.key("b"))
	s.awaitHeld("b", "DeletionBlocked", s.key("a"))
	stop()

	s.startHost(hostOptions{referrers: quota, references: finalizer.ReferencesOptions{IgnoreTerminating: true}})
	s.create(quota, "user", s.key("c"))
	s.terminating("c", name)
	s.awaitGone("a")
	s.awaitGone("b")
	s.awaitHeld("c", "DeletionBlocked", s.key("user"))
	s.patch(quota, "user", `{"metadata":{"finalizers":["example.com/other"]}}`)
	s.delete(quota, "user")
	s.awaitGone("c")
}

func TestNamespaceWithTargetsAndReferrersFinishesDeleting(t *testing.T) {
	t.Parallel()
	h := newSpace(t).startHost(hostOptions{})
	for i := range 10 {
		target := fmt.Sprint("q", i)
		h.create(quota, target, "")
		h.create(binding, target, h.key(target)+","+h.key("q0"))
		h.awaitFinalizers(target, name)
	}
	namespaces := cluster.Client.CoreV1().Namespaces()
	h.ok(namespaces.Delete(t.Context(), h.ns, metav1.DeleteOptions{}))
	h.await("the namespace to go", func() bool {
		_, err := namespaces.Get(t.Context(), h.ns, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	h.await("ten releases", func() bool { return h.guard.Stats().Releases == 10 })
}

// A key without a namespace holds its namesakes in every namespace, so no other test may use the names in these two.
func TestKeyWithoutANamespaceBlocksBesideItsReferrerUnderSameNamespace(t *testing.T) {
	t.Parallel()
	for what, lags := range map[string]bool{"in the cache": false, "in the live list": true} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			s := newSpace(t)
			h := s.startHost(hostOptions{from: s.ns, references: finalizer.ReferencesOptions{SameNamespace: true}})
			if lags {
				h.referrers.beginGap()
			}
			if h.create(binding, "b", "beside"); !lags {
				h.awaitReferrers(1)
			}
			h.terminating("beside", name)
			h.awaitHeld("beside", "DeletionBlocked", h.key("b"))
		})
	}
}

func TestKeyWithoutANamespaceHoldsItsNamesakeWithAnErrorUntilItIsMended(t *testing.T) {
	t.Parallel()
	h := newSpace(t).startHost(hostOptions{})
	h.create(binding, "b", "miskeyed")
	h.terminating("miskeyed", name)
	h.terminating("other", name)
	h.awaitHeld("miskeyed", "BlockerFailed", "return a namespace just if the target has one")
	h.awaitGone("other")
	h.patch(binding, "b", fmt.Sprintf(`{"spec":{"quotas":%q}}`, h.key("miskeyed")))
	h.awaitHeld("miskeyed", "DeletionBlocked", h.key("b"))
}
