package finalizer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/tandem/tandem/finalizer"
)

func TestControllerIsQuietWhileBlockedAndWritesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		targets, _ := runController(t, w.guard)
		w.pods.OnAdd(pod("p", "a"), false)
		target := terminating("a", name)
		targets.OnAdd(target, false)
		pass(24 * time.Hour)
		equal(t, "lists", w.refs.Stats().Lists, 0)
		equal(t, "writes", w.writes.all(), nil)

		w.pods.OnDelete(pod("p", "a"))
		pass(0)
		equal(t, "writes", w.writes.all(), []string{"a"})

		// The informer has yet to see the release.
		targets.OnUpdate(target, target)
		w.pods.OnAdd(pod("q", "a"), false)
		w.pods.OnDelete(pod("q", "a"))
		pass(time.Hour)
		equal(t, "writes", w.writes.all(), []string{"a"})
		equal(t, "lists", w.refs.Stats().Lists, 1)
	})
}

func TestWakeDuringAReconcileIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := plainWorld()
		first.pods.OnAdd(pod("p", "a"), false)
		inner := first.refs.Blocker()
		blocker := inner
		blocker.Cached = func(ctx context.Context, s secret) (finalizer.Hold, error) {
			defer first.pods.OnDelete(pod("p", "a"))
			return inner.Cached(ctx, s)
		}
		w := newWorld(options{Blockers: blockers{blocker}}, finalizer.ReferencesOptions{})
		targets, _ := runController(t, w.guard)
		targets.OnAdd(terminating("a", name), false)
		pass(0)
		equal(t, "writes", w.writes.all(), []string{"a"})
	})
}

func TestFailingCleanupBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts atomic.Int32
		w := newWorld(options{Cleanups: cleanups{{Name: "tidy", Run: func(context.Context, secret) (time.Duration, error) {
			attempts.Add(1)
			return 0, apierrors.NewConflict(corev1.Resource("other"), "x", errBoom)
		}}}}, finalizer.ReferencesOptions{})
		targets, _ := runController(t, w.guard)
		targets.OnAdd(terminating("a", name), false)
		pass(time.Minute)
		if n := attempts.Load(); n < 8 || n > 12 {
			t.Fatalf("%d attempts in a minute", n)
		}
		equal(t, "events", len(w.events.all()), 1)
	})
}

func TestConflictWaitsForTheNewerCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var versions journal
		guard := must(finalizer.New(name, func(_ context.Context, s secret, _ []byte) (secret, error) {
			versions.add(s.ResourceVersion)
			if s.ResourceVersion == "7" {
				s.Finalizers = []string{"scribble"}
				return nil, apierrors.NewConflict(corev1.Resource("secrets"), s.Name, errBoom)
			}
			return s, nil
		}, options{}))
		targets, _ := runController(t, guard)
		old, newer := live("a"), live("a")
		newer.ResourceVersion = "8"
		targets.OnAdd(old, false)
		pass(10 * time.Second)
		targets.OnUpdate(old, newer)
		pass(time.Hour)
		equal(t, "versions written", versions.all(), []string{"7", "8"})
		equal(t, "the informer's copy", old, live("a"))
	})
}

func TestBlockerThatCannotWakeDoesNotStrand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes journal
		until := time.Now().Add(time.Minute)
		guard := must(finalizer.New(name, writes.patch, options{Blockers: blockers{{Live: func(ctx context.Context, s secret) (finalizer.Hold, error) {
			if time.Now().Before(until) {
				return taken(ctx, s)
			}
			return free(ctx, s)
		}}}}))
		targets, _ := runController(t, guard)
		targets.OnAdd(terminating("a", name), false)
		pass(2 * time.Minute)
		equal(t, "writes", writes.all(), []string{"a"})
	})
}

func TestControllerForgetsWhatIsGoneAndStripsNothingAtShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		w.pods.OnAdd(pod("p", "a", "b"), false)
		targets, stop := runController(t, w.guard)
		targets.OnAdd(terminating("a", name), false)
		targets.OnAdd(terminating("b", name), false)
		targets.OnAdd(live("c", name), false)
		pass(0)
		equal(t, "blocked", w.guard.Stats().Blocked, 2)
		targets.OnDelete(terminating("a", name))
		pass(0)
		equal(t, "blocked", w.guard.Stats().Blocked, 1)
		stop()
		equal(t, "held", w.guard.Held(), nil)
		equal(t, "writes", w.writes.all(), nil)
		equal(t, "handler removed", targets.ResourceEventHandler == nil, true)
	})
}

func TestControllerRunsAgainOnARunningInformerButNotTwiceAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset()
		factory := informers.NewSharedInformerFactory(client, time.Second)
		informer := factory.Core().V1().Secrets().Informer()
		factory.Start(t.Context().Done())
		t.Cleanup(factory.Shutdown)
		guard := must(finalizer.New(name, finalizer.PatchNamespaced(client.CoreV1().Secrets), options{}))
		controller := must(finalizer.NewController(guard, informer, finalizer.ControllerOptions{}))
		for i, target := range []string{"a", "b"} {
			must(client.CoreV1().Secrets("ns").Create(t.Context(), live(target), metav1.CreateOptions{}))
			ctx, cancel := context.WithCancel(t.Context())
			done := make(chan error)
			go func() { done <- controller.Run(ctx) }()
			pass(time.Minute)
			fails(t, controller.Run(ctx), "running already")
			cancel()
			equal(t, "error", <-done, nil)
			equal(t, "stats", guard.Stats(), finalizer.Stats{Protections: uint64(i + 1)})
		}
	})
}
