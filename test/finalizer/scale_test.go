package finalizer_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The referrers are of a kind that no other test lists across namespaces.
func TestTenThousandReferrersGiveOneShortEvent(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.inParallel(10_000, func(i int) error {
		_, err := s.api(claim).Create(t.Context(), s.build(claim, fmt.Sprintf("r%04d", i), s.key("q")), metav1.CreateOptions{})
		return err
	})
	h := s.startHost(hostOptions{referrers: claim})
	h.awaitReferrers(10_000)
	h.terminating("q", name)
	h.awaitHeld("q", "DeletionBlocked", fmt.Sprintf("QuotaClaim %[1]s/r0000, QuotaClaim %[1]s/r0001, QuotaClaim %[1]s/r0002 and 9997 more", h.ns))

	for i := range 3 {
		h.patch(claim, "r0000", fmt.Sprintf(`{"spec":{"other":%d}}`, i))
		h.patch(quota, "q", fmt.Sprintf(`{"spec":{"other":%d}}`, i))
		must(h.guard.Reconcile(t.Context(), h.get(quota, "q")))
	}
	// Events are sent in order, so any repeat of the first would arrive before the second.
	h.delete(claim, "r0001")
	h.awaitHeld("q", "DeletionBlocked", "/r0003 and 9996 more")
	events := h.events()
	if len(events) != 2 || events[0].Count != 1 || events[1].Count != 1 || len(events[0].Message) > 400 {
		t.Fatalf("got Events %+v", events)
	}
	if requests := h.reads.Load() + h.writes.Load(); requests != 0 {
		t.Fatalf("%d requests while blocked", requests)
	}
}

func TestThousandTargetsReleasedTogetherShareLists(t *testing.T) {
	t.Parallel()
	const targets = 1000
	s := newSpace(t)
	s.inParallel(targets, func(i int) error {
		_, err := s.api(quota).Create(t.Context(), s.build(quota, fmt.Sprint("q", i), "", name), metav1.CreateOptions{})
		return err
	})
	h := s.startHost(hostOptions{})
	// Most are not terminating yet when the first list begins.
	h.inParallel(targets, func(i int) error {
		return h.api(quota).Delete(t.Context(), fmt.Sprint("q", i), metav1.DeleteOptions{})
	})
	h.await("every release", func() bool { return h.guard.Stats().Releases == targets })
	left := len(must(h.api(quota).List(t.Context(), metav1.ListOptions{})).Items)
	t.Logf("%d lists and %d writes", h.reads.Load(), h.writes.Load())
	if h.reads.Load() > 50 || h.writes.Load() != targets || left != 0 {
		t.Fatalf("want at most 50 lists and %d writes; %d targets are left", targets, left)
	}
}
