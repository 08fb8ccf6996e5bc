package finalizer_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/tandem/tandem/finalizer"
)

func plainWorld() *world { return newWorld(options{}, finalizer.ReferencesOptions{}) }

func TestIndexAgreesWithAScanAndWakesWhatChanged(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := plainWorld()
		targets := []string{"a", "b", "c"}
		model := map[string][]string{}
		woken := map[string]bool{}
		must(w.guard.Watch(func(k cache.ObjectName) { woken[k.Name] = true }))
		for _, target := range targets { // One referrer stays, so that every target stays held.
			w.pods.OnAdd(pod("z"+target, target), false)
			model["z"+target] = []string{target}
			w.decide(target)
		}
		for range 30 {
			referrer := rapid.StringMatching("[p-w]").Draw(rt, "referrer")
			refs := rapid.SliceOfN(rapid.SampledFrom(targets), 0, 3).Draw(rt, "refs")
			old := model[referrer]
			clear(woken)
			model[referrer] = nil
			switch rapid.IntRange(0, 3).Draw(rt, "event") {
			case 0: // A delete may carry a state that no event showed.
				w.pods.OnDelete(pod(referrer, refs...))
			case 1:
				w.pods.OnDelete(cache.DeletedFinalStateUnknown{Key: "ns/" + referrer})
			default:
				w.pods.OnUpdate(pod(referrer, old...), pod(referrer, refs...))
				model[referrer] = refs
			}
			for _, target := range targets {
				var want []string
				for _, r := range slices.Sorted(maps.Keys(model)) {
					if slices.Contains(model[r], target) {
						want = append(want, "Pod ns/"+r)
					}
				}
				got, shown := w.decide(target), min(len(want), 3)
				if !slices.Equal(got.By, want[:shown]) || got.More != len(want)-shown {
					rt.Fatalf("%s: got %+v, want %v", target, got, want)
				}
				if changed := slices.Contains(old, target) != slices.Contains(model[referrer], target); woken[target] != changed {
					rt.Fatalf("%s: woken is %t, changed is %t", target, woken[target], changed)
				}
			}
		}
		if lists := w.refs.Stats().Lists; lists != 0 {
			rt.Fatalf("%d lists while blocked", lists)
		}
	})
}

func TestReferrerOnTheLastPageHolds(t *testing.T) {
	w := plainWorld()
	w.store(append(slices.Repeat([]*corev1.Pod{pod("other", "b")}, 1200), pod("last", "a", "a"))...)
	equal(t, "held by", w.decide("a").By, []string{"Pod ns/last"})
}

func TestListCountsOnlyForTargetsSeenTerminatingBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		proceed := make(chan struct{})
		w.afterRead = func() error { <-proceed; return nil }
		go w.decide("early")
		synctest.Wait()

		// The list under way has missed this referrer, and so has the cache.
		w.store(pod("p", "late"))
		late := make(chan finalizer.Outcome)
		go func() { late <- w.decide("late") }()
		synctest.Wait()
		close(proceed)
		equal(t, "held by", (<-late).By, []string{"Pod ns/p"})
		synctest.Wait()
		equal(t, "released", w.writes.all(), []string{"early"})
	})
}

func TestAnswerAboutANamesakeDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		target := terminating("a", name)
		blocker := w.refs.Blocker()
		equal(t, "hold", must(blocker.Live(t.Context(), target)), finalizer.Hold{})
		w.store(pod("p", "a"))
		target.UID = "namesake"
		equal(t, "held by", must(blocker.Live(t.Context(), target)).By, []string{"Pod ns/p"})
		fails(t, errorOf(blocker.Live(t.Context(), live("a"))), "only for terminating objects")
	})
}

func TestReferrerMadeDuringACleanupHolds(t *testing.T) {
	var w *world
	var during func() time.Duration
	w = newWorld(options{Cleanups: cleanups{{Name: "tidy", Run: func(context.Context, secret) (time.Duration, error) {
		return during(), nil
	}}}}, finalizer.ReferencesOptions{})

	during = func() time.Duration { w.pods.OnAdd(pod("cached", "a"), false); return 0 }
	equal(t, "held by", w.decide("a").By, []string{"Pod ns/cached"})

	during = func() time.Duration { w.store(pod("uncached", "b")); return time.Second }
	equal(t, "state", w.decide("b").State, finalizer.CleanupPending)
	equal(t, "held by", w.decide("b").By, []string{"Pod ns/uncached"})
}

func TestReferrerThatTheCacheNeverSeesDoesNotStrandItsTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		w.store(pod("p", "a"))
		targets, _ := runController(t, w.guard)
		targets.OnAdd(terminating("a", name), false)
		pass(time.Hour)
		if lists := w.refs.Stats().Lists; lists > 20 {
			t.Fatalf("%d lists in an hour", lists)
		}
		equal(t, "events", len(w.events.all()), 1)
		equal(t, "released", w.writes.all(), nil)
		w.store()
		pass(5 * time.Minute)
		equal(t, "released", w.writes.all(), []string{"a"})
	})
}

func TestTargetsDeletedOneAfterAnotherShareLists(t *testing.T) {
	// The slowest pace is that of a client with client-go's default rate limit.
	for _, pace := range []time.Duration{0, time.Millisecond, 20 * time.Millisecond, 200 * time.Millisecond} {
		t.Run(pace.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := plainWorld()
				targets, _ := runController(t, w.guard)
				for i := range 1000 {
					targets.OnAdd(terminating(fmt.Sprint(i), name), false)
					pass(pace)
				}
				pass(6 * time.Second)
				equal(t, "writes", len(w.writes.all()), 1000)
				equal(t, "events", w.events.all(), nil)
				lists := w.refs.Stats().Lists
				if t.Logf("%d lists", lists); lists > 50 {
					t.Fatal("want at most 50")
				}
			})
		})
	}
}

func TestListsAreSharedWhenWritesBarelyKeepUp(t *testing.T) {
	for _, write := range []time.Duration{60 * time.Millisecond, 150 * time.Millisecond, 190 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			w := plainWorld()
			w.afterRead = func() error { time.Sleep(20 * time.Millisecond); return nil }
			guard := must(finalizer.New(name, func(_ context.Context, s secret, _ []byte) (secret, error) {
				time.Sleep(write)
				return s, nil
			}, options{Blockers: blockers{w.refs.Blocker()}}))
			targets, _ := runController(t, guard)
			for i := range 1000 {
				targets.OnAdd(terminating(fmt.Sprint(i), name), false)
				pass(50 * time.Millisecond)
			}
			pass(time.Minute)
			equal(t, "releases", guard.Stats().Releases, 1000)
			lists := w.refs.Stats().Lists
			if t.Logf("%d lists", lists); lists > 50 {
				t.Errorf("want at most 50 with writes of %v", write)
			}
		})
	}
}

func TestTwoReferenceBlockersShareListsOnOneWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := plainWorld()
		w := newWorld(options{Blockers: blockers{first.refs.Blocker()}}, finalizer.ReferencesOptions{})
		var todo []string
		for i := range 1000 {
			todo = append(todo, fmt.Sprint(i))
		}
		for round := 0; len(todo) > 0 && round < 10; round++ {
			todo = slices.DeleteFunc(todo, func(target string) bool { return w.decide(target).State == finalizer.Released })
			time.Sleep(time.Second)
		}
		equal(t, "left", todo, nil)
		if lists := first.refs.Stats().Lists + w.refs.Stats().Lists; lists > 50 {
			t.Fatalf("%d lists", lists)
		}
	})
}

func TestLoneDeletionsAreNotSlowedByPacing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		targets, _ := runController(t, w.guard)
		for i := range 50 {
			targets.OnAdd(terminating(fmt.Sprint(i), name), false)
			pass(250 * time.Millisecond)
			equal(t, "writes", len(w.writes.all()), i+1)
		}
	})
}

func TestFailingListIsSharedAndHoldsEveryTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		w.afterRead = func() error { return errBoom }
		for i := range 100 {
			fails(t, errorOf(w.guard.Reconcile(t.Context(), terminating(fmt.Sprint(i), name))), "list every Pod: boom")
		}
		equal(t, "stats", w.refs.Stats(), finalizer.ReferencesStats{Lists: 5, ListErrors: 5})
		equal(t, "released", w.writes.all(), nil)
	})
}

func TestFaultyHostFunctionsHoldTheTarget(t *testing.T) {
	for text, page := range map[string]func() runtime.Object{
		"panic: boom":                      func() runtime.Object { panic("boom") },
		"returned nil":                     func() runtime.Object { return (*corev1.PodList)(nil) },
		"returned *v1.Pod":                 func() runtime.Object { return pod("p") },
		"of type *v1.Secret, not *v1.Pod":  func() runtime.Object { return &corev1.SecretList{Items: []corev1.Secret{{}}} },
		"pass on options.Continue":         func() runtime.Object { return &corev1.PodList{ListMeta: metav1.ListMeta{Continue: "x"}} },
		"targets of Pod ns/p: panic: oops": func() runtime.Object { return &corev1.PodList{Items: []corev1.Pod{*pod("p")}} },
	} {
		pods := newFeed()
		refs := must(finalizer.NewReferences[secret](pods,
			func(context.Context, string, metav1.ListOptions) (runtime.Object, error) { return page(), nil },
			func(*corev1.Pod) []cache.ObjectName { panic("oops") }, finalizer.ReferencesOptions{}))
		pods.OnAdd(pod("p"), false)
		pods.OnAdd(live("wrong-type"), false)
		fails(t, errorOf(refs.Blocker().Live(t.Context(), terminating("a", name))), text)
	}
}

func TestOnlyTheGivenNamespacesAreListed(t *testing.T) {
	w := newWorld(options{}, finalizer.ReferencesOptions{Namespaces: []string{"ns", "else", "ns"}, Kind: "Job"})
	var pages int
	w.afterRead = func() error { pages++; return nil }
	w.store(pod("p", "a"))
	equal(t, "held by", w.decide("a").By, []string{"Job ns/p"})
	equal(t, "pages", pages, 2)
}

func TestFillingIndexIsAwaitedButNotForever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		w.pods.synced = make(chan struct{})
		time.AfterFunc(time.Second, func() {
			w.pods.OnAdd(pod("p", "a"), true)
			close(w.pods.synced)
		})
		equal(t, "held by", w.decide("a").By, []string{"Pod ns/p"})
		equal(t, "lists", w.refs.Stats().Lists, 0)

		w = plainWorld()
		w.pods.synced = make(chan struct{})
		w.store(pod("p", "a"), pod("q", "a"))
		w.pods.OnAdd(pod("q", "a"), true)
		equal(t, "held by", w.decide("a").By, []string{"Pod ns/p", "Pod ns/q"})
	})
}

func TestClosedBlockerDetachesAndHolds(t *testing.T) {
	w := plainWorld()
	for range 2 {
		if w.refs.Close(); w.pods.ResourceEventHandler != nil {
			t.Fatal("the handler is still there")
		}
	}
	fails(t, errorOf(w.guard.Reconcile(t.Context(), terminating("a", name))), "closed")
	fails(t, errorOf(w.guard.Watch(func(cache.ObjectName) {})), "closed")
}

func TestWatchWakesOnlyHeldObjectsUntilStopped(t *testing.T) {
	w := plainWorld()
	w.pods.OnAdd(pod("p", "a"), false)
	w.decide("a")
	var woken journal
	stop := must(w.guard.Watch(func(k cache.ObjectName) { woken.add(k.Name) }))
	equal(t, "woken at the start", woken.all(), []string{"a"})
	w.pods.OnAdd(pod("q", "a", "not-held"), false)
	stop()
	w.pods.OnDelete(pod("q"))
	equal(t, "woken", woken.all(), []string{"a", "a"})
}

func TestKeyThatCanMatchNoTargetIsAnError(t *testing.T) {
	for _, c := range []struct {
		targetNamespace string
		key             cache.ObjectName
	}{
		{"ns", cache.ObjectName{Name: "a"}},
		{"ns", cache.ObjectName{Namespace: "ns", Name: "ns/a"}},
		{"", cache.ObjectName{Namespace: "ns", Name: "a"}},
	} {
		w, target := plainWorld(), terminating("a", name)
		w.store(pod("p"))
		refs := must(finalizer.NewReferences[secret](newFeed(), w.list,
			func(*corev1.Pod) []cache.ObjectName { return []cache.ObjectName{c.key} }, finalizer.ReferencesOptions{}))
		target.Namespace = c.targetNamespace
		fails(t, errorOf(refs.Blocker().Live(t.Context(), target)), "Pod ns/p refers to")
	}
}
