package finalizer_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
)

func plainGuard(name string, o options) *finalizer.Guard[object] {
	return must(finalizer.New(name, finalizer.PatchNamespaced(admin.Resource(quota.resource()).Namespace), o))
}

func counted(runs *atomic.Int32) cleanups {
	return cleanups{{Name: "count", Run: func(context.Context, object) (time.Duration, error) {
		runs.Add(1)
		return 0, nil
	}}}
}

func TestFailingOrPanickingCleanupHoldsAndIsRetried(t *testing.T) {
	t.Parallel()
	var stage atomic.Int32
	h := newSpace(t).startHost(hostOptions{guard: options{Cleanups: cleanups{{Name: "tidy", Run: func(context.Context, object) (time.Duration, error) {
		switch stage.Load() {
		case 0:
			return 0, errors.New("the backend is down")
		case 1:
			panic("a bug")
		case 2:
			return 50 * time.Millisecond, nil
		}
		return 0, nil
	}}}}})
	h.terminating("q", name)
	h.awaitHeld("q", "CleanupFailed", "the backend is down")
	stage.Add(1)
	h.awaitHeld("q", "CleanupFailed", "panic: a bug")
	stage.Add(1)
	h.awaitHeld("q", "CleanupPending", `"tidy" is done`)
	stage.Add(1)
	h.awaitGone("q")
}

func TestObjectDeletedWhileTheControllerWasDownIsHandledAtStart(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	stop := s.newHost(hostOptions{}).start()
	s.create(quota, "q", "")
	s.awaitFinalizers("q", name)
	stop()
	s.delete(quota, "q")
	s.awaitFinalizers("q", name)

	var runs atomic.Int32
	s.startHost(hostOptions{guard: options{Cleanups: counted(&runs)}})
	s.awaitGone("q")
	if runs.Load() != 1 {
		t.Fatalf("%d cleanups", runs.Load())
	}
}

func TestTwoControllersNeitherLoseNorRestoreFinalizersNorTouchAnythingElse(t *testing.T) {
	t.Parallel()
	const keeper, other = "example.com/keeper", "example.com/other"
	s := newSpace(t)
	guards := []*finalizer.Guard[object]{plainGuard(name, options{}), plainGuard(other, options{})}
	// Both guards decide on the same copy, so one of them must meet a conflict.
	race := func(target string) {
		shared := s.get(quota, target)
		s.inParallel(2, func(i int) error {
			_, err := guards[i].Reconcile(t.Context(), shared)
			if apierrors.IsConflict(err) {
				_, err = guards[i].Reconcile(t.Context(), s.get(quota, target))
			}
			return err
		})
	}
	for i := range 10 {
		target := fmt.Sprint("q", i)
		applied := s.build(quota, target, "", keeper)
		applied.Object["unknown"] = map[string]any{"big": int64(1<<62 + 1)}
		before := must(s.api(quota).Apply(t.Context(), target, applied, metav1.ApplyOptions{FieldManager: "user"}))
		check := func(want ...string) {
			after := s.get(quota, target)
			if got := slices.Sorted(slices.Values(after.GetFinalizers())); !slices.Equal(got, want) {
				t.Fatalf("got finalizers %v, want %v", got, want)
			}
			if !reflect.DeepEqual(after.Object["spec"], before.Object["spec"]) || !reflect.DeepEqual(after.Object["unknown"], before.Object["unknown"]) ||
				!reflect.DeepEqual(after.GetManagedFields()[0], before.GetManagedFields()[0]) {
				t.Fatalf("got %v, had %v", after, before)
			}
		}
		race(target)
		check(name, keeper, other)
		s.delete(quota, target)
		race(target)
		check(keeper)
	}
	if conflicts := guards[0].Stats().Conflicts + guards[1].Stats().Conflicts; conflicts != 20 {
		t.Fatalf("%d conflicts in 20 races", conflicts)
	}
}

func TestOutdatedCopyNeitherRecreatesAnObjectNorReleasesItsNamesake(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	guard := plainGuard(name, options{})
	unprotected := s.create(quota, "q", "")
	must(guard.Reconcile(t.Context(), unprotected))
	s.delete(quota, "q")
	terminating := s.get(quota, "q")
	must(guard.Reconcile(t.Context(), terminating))

	for stale, want := range map[object]finalizer.State{unprotected: finalizer.NotProtected, terminating: finalizer.Released} {
		if outcome, err := guard.Reconcile(t.Context(), stale); err != nil || outcome.State != want {
			t.Fatalf("got %v, %v, want %v", outcome, err, want)
		}
		s.awaitGone("q")
	}
	namesake := s.create(quota, "q", "", name)
	if _, err := guard.Reconcile(t.Context(), terminating); !apierrors.IsConflict(err) {
		t.Fatalf("got %v, want a conflict", err)
	}
	// The UID is enough by itself, as after a restore that repeats versions.
	terminating.SetResourceVersion(namesake.GetResourceVersion())
	if _, err := guard.Reconcile(t.Context(), terminating); err == nil {
		t.Fatal("a wrong UID was accepted")
	}
	if got := s.get(quota, "q"); !reflect.DeepEqual(got, namesake) {
		t.Fatalf("got %v, had %v", got, namesake)
	}
}

func TestObjectRecreatedDuringAWatchGapIsProtected(t *testing.T) {
	t.Parallel()
	h := newSpace(t).newHost(hostOptions{})
	targets := h.inform(quota)
	h.run(must(finalizer.NewController(h.guard, targets, finalizer.ControllerOptions{})).Run)
	h.create(binding, "b", h.key("q"))
	h.terminating("q", name)
	h.awaitHeld("q", "DeletionBlocked", h.key("b"))

	targets.beginGap()
	h.patch(quota, "q", `{"metadata":{"finalizers":null}}`)
	h.create(quota, "q", "", name)
	h.delete(binding, "b")
	h.await("the outdated release to be refused", func() bool { return h.guard.Stats().Conflicts > 0 })
	targets.endGap()
	h.await("the old object to be forgotten", func() bool { return len(h.guard.Held()) == 0 })
	h.awaitFinalizers("q", name)
}

func TestTerminatingObjectWithoutOurFinalizerIsLeftAlone(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	h := newSpace(t).newHost(hostOptions{guard: options{Cleanups: counted(&runs)}})
	outcome := must(h.guard.Reconcile(t.Context(), h.terminating("q", "example.com/other")))
	if requests := h.reads.Load() + h.writes.Load(); outcome.State != finalizer.NotProtected || requests != 0 || runs.Load() != 0 {
		t.Fatalf("got %v after %d requests and %d cleanups", outcome, requests, runs.Load())
	}
}

func TestDeselectedObjectIsStillReleased(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	h := newSpace(t).startHost(hostOptions{guard: options{
		Selector: func(q object) bool { return q.GetLabels()["guarded"] != "" }, Cleanups: counted(&runs),
	}})
	h.create(quota, "unselected", "")
	h.create(quota, "q", "")
	h.patch(quota, "q", `{"metadata":{"labels":{"guarded":"yes"}}}`)
	h.awaitFinalizers("q", name)
	h.patch(quota, "q", `{"metadata":{"labels":null}}`)
	h.delete(quota, "q")
	h.awaitGone("q")
	if h.writes.Load() != 2 || runs.Load() != 1 {
		t.Fatalf("%d writes and %d cleanups", h.writes.Load(), runs.Load())
	}
}

func TestFormerNamesAreSwappedOrRemovedInOneWrite(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.create(quota, "live", "", "legacy", "example.com/other")
	s.terminating("terminating", "legacy", "example.com/other")
	h := s.startHost(hostOptions{guard: options{FormerNames: []string{"legacy"}}})
	h.awaitFinalizers("live", "example.com/other", name)
	h.awaitFinalizers("terminating", "example.com/other")
	if h.writes.Load() != 2 {
		t.Fatalf("%d writes", h.writes.Load())
	}
}

func TestCustomResourceKeepsANameWithoutADomainAndIsWrittenAgainFromTheAnswer(t *testing.T) {
	t.Parallel()
	s, guard := newSpace(t), plainGuard("gardener", options{})
	q, _, err := guard.Step(t.Context(), s.create(quota, "q", ""))
	s.ok(err)
	q.SetLabels(map[string]string{"written": "again"})
	must(s.api(quota).Update(t.Context(), q, metav1.UpdateOptions{}))
	s.delete(quota, "q")
	s.awaitFinalizers("q", "gardener")
	must(guard.Reconcile(t.Context(), s.get(quota, "q")))
	s.awaitGone("q")
}

func TestMetadataClientProtectsAndSweeps(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	client := must(metadata.NewForConfig(cluster.Config)).Resource(quota.resource())
	guard := must(finalizer.New(name, finalizer.PatchNamespaced(client.Namespace), finalizer.Options[*metav1.PartialObjectMetadata]{}))
	s.create(quota, "live", "")
	s.terminating("terminating", name)
	must(guard.Reconcile(t.Context(), must(client.Namespace(s.ns).Get(t.Context(), "live", metav1.GetOptions{}))))
	for _, dryRun := range []bool{true, false} {
		s.awaitFinalizers("live", name)
		result := must(guard.Sweep(t.Context(), func(ctx context.Context, ns string, o metav1.ListOptions) (runtime.Object, error) {
			return client.Namespace(ns).List(ctx, o)
		}, finalizer.SweepOptions{DryRun: dryRun, Namespaces: []string{s.ns}}))
		if !slices.Equal(result.Removed, []cache.ObjectName{{Namespace: s.ns, Name: "live"}, {Namespace: s.ns, Name: "terminating"}}) {
			t.Fatalf("got %+v", result)
		}
	}
	s.awaitFinalizers("live")
	s.awaitGone("terminating")
}

func TestClientForTheWrongResourceIsAnErrorNotARelease(t *testing.T) {
	t.Parallel()
	target := newSpace(t).terminating("q", name)
	for _, wrong := range []schema.GroupVersionResource{
		groupVersion.WithResource("quota"), corev1.SchemeGroupVersion.WithResource("quotas"),
	} {
		guard := must(finalizer.New(name, finalizer.PatchNamespaced(admin.Resource(wrong).Namespace), options{}))
		if outcome, err := guard.Reconcile(t.Context(), target); err == nil || outcome.State == finalizer.Released {
			t.Errorf("%v: got %v, %v", wrong, outcome, err)
		}
	}
	guard := must(finalizer.New(name, finalizer.PatchClusterScoped(admin.Resource(quota.resource())), options{}))
	if outcome, err := guard.Reconcile(t.Context(), target); err == nil || outcome.State == finalizer.Released {
		t.Errorf("without a namespace: got %v, %v", outcome, err)
	}
}

func TestClaimIsToldBeforeItsResourceQuotaGoes(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	quotas := cluster.Client.CoreV1().ResourceQuotas
	guard := must(finalizer.New(name, finalizer.PatchNamespaced(quotas), finalizer.Options[*corev1.ResourceQuota]{
		Selector: func(q *corev1.ResourceQuota) bool { return q.Labels["claim"] != "" },
		Cleanups: []finalizer.Cleanup[*corev1.ResourceQuota]{{Name: "tell the claim", Run: func(ctx context.Context, q *corev1.ResourceQuota) (time.Duration, error) {
			status := []byte(`{"status":{"status":"Deleted","reason":"its quota was deleted"}}`)
			_, err := s.api(claim).Patch(ctx, q.Labels["claim"], types.MergePatchType, status, metav1.PatchOptions{}, "status")
			if apierrors.IsNotFound(err) {
				return 0, nil
			}
			return 0, err
		}}},
	}))
	informer := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(s.ns)).Core().V1().ResourceQuotas().Informer()
	s.run(func(ctx context.Context) error { informer.RunWithContext(ctx); return nil })
	s.run(must(finalizer.NewController(guard, informer, finalizer.ControllerOptions{})).Run)

	s.create(claim, "present", "")
	for _, origin := range []string{"absent", "present"} {
		get := func() (*corev1.ResourceQuota, error) {
			return quotas(s.ns).Get(t.Context(), origin, metav1.GetOptions{})
		}
		must(quotas(s.ns).Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: origin, Labels: map[string]string{"claim": origin}}}, metav1.CreateOptions{}))
		s.await("protection", func() bool { return finalizer.CheckTarget(must(get()), name) == nil })
		s.ok(quotas(s.ns).Delete(t.Context(), origin, metav1.DeleteOptions{}))
		s.await("the quota to go", func() bool { _, err := get(); return apierrors.IsNotFound(err) })
	}
	if status, _, _ := unstructured.NestedString(s.get(claim, "present").Object, "status", "status"); status != "Deleted" {
		t.Fatalf("the claim's status is %q", status)
	}
}
