package finalizer_test

import (
	"testing"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
)

func TestBlockerComposedFromReferencesReadsAgainForEachAttempt(t *testing.T) {
	w := plainWorld()
	inner := w.refs.Blocker()
	composed := finalizer.Blocker[secret]{Cached: inner.Cached, Live: inner.Live, Watch: inner.Watch, Forget: inner.Forget}
	w.guard = must(finalizer.New(name, w.writes.patch, options{Blockers: blockers{composed}, Cleanups: does(time.Second, nil)}))
	equal(t, "state", w.decide("a").State, finalizer.CleanupPending)
	w.store(pod("p", "a"))
	equal(t, "held by", w.decide("a").By, []string{"Pod ns/p"})
}

func TestPanicInForgetHoldsTheObject(t *testing.T) {
	w := plainWorld()
	blocker := w.refs.Blocker()
	blocker.Forget = func(cache.ObjectName) { panic("boom") }
	guard := must(finalizer.New(name, w.writes.patch, options{Blockers: blockers{blocker}}))
	fails(t, errorOf(guard.Reconcile(t.Context(), terminating("a", name))), "panic: boom")
	guard.Forget(key("a"))
	equal(t, "released", w.writes.all(), nil)
}
