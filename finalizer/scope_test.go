package finalizer_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/finalizer"
)

func TestSameNamespaceListsEachTargetsOwnAndKeepsTheirAnswersApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var listed, writes journal
		refs := must(finalizer.NewReferences[secret](newFeed(), func(_ context.Context, namespace string, _ metav1.ListOptions) (runtime.Object, error) {
			listed.add(namespace)
			switch namespace {
			case "forbidden":
				return nil, errBoom
			case "ns":
				return &corev1.PodList{Items: []corev1.Pod{*pod("p", "a")}}, nil
			default:
				return &corev1.PodList{}, nil
			}
		}, secretsOf, finalizer.ReferencesOptions{SameNamespace: true}))
		guard := must(finalizer.New(name, writes.patch, options{Blockers: blockers{refs.Blocker()}}))
		decide := func(namespace string) (finalizer.Outcome, error) {
			target := terminating("a", name)
			target.Namespace = namespace
			return guard.Reconcile(t.Context(), target)
		}
		for range 10 {
			fails(t, errorOf(decide("forbidden")), "boom")
		}
		equal(t, "in a free namespace", must(decide("free")).State, finalizer.Released)
		fails(t, errorOf(decide("forbidden")), "boom")
		equal(t, "beside a referrer", must(decide("ns")).By, []string{"Pod ns/p"})
		equal(t, "without a namespace", must(decide("")).State, finalizer.Released)
		equal(t, "lists", listed.all(), []string{"forbidden", "forbidden", "forbidden", "forbidden", "forbidden", "free", "ns", ""})
	})
}

func ownedPod(name, target string, uid types.UID) *corev1.Pod {
	p := pod(name, target)
	p.OwnerReferences = []metav1.OwnerReference{{Name: target, UID: uid}}
	return p
}

func TestOnlyALiveReferrerThatTheTargetOwnsBringsAdvice(t *testing.T) {
	leaving := ownedPod("p", "a", "uid-a")
	leaving.DeletionTimestamp = new(metav1.Now())
	for referrer, want := range map[*corev1.Pod]bool{ownedPod("p", "a", "uid-a"): true, ownedPod("p", "a", "a namesake's"): false, leaving: false, pod("p", "a"): false} {
		cached, listed := plainWorld(), plainWorld()
		cached.pods.OnAdd(referrer, false)
		listed.store(referrer)
		for _, w := range []*world{cached, listed} {
			equal(t, "advice", strings.HasPrefix(w.decide("a").Advice, "it owns Pod ns/p, "), want)
			equal(t, "warning", strings.HasPrefix(w.events.all()[0], "Warning DeletionBlocked"), want)
		}
	}
}

func TestChangeOfOwnerAloneWakesTheTargetAndAdviceOutlastsLongNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld()
		long := strings.Repeat("x", 252)
		for _, suffix := range []string{"1", "2", "3", "4"} {
			w.pods.OnAdd(pod(long+suffix, "a"), false)
		}
		targets, _ := runController(t, w.guard)
		targets.OnAdd(terminating("a", name), false)
		pass(0)
		w.pods.OnUpdate(nil, ownedPod(long+"4", "a", "uid-a"))
		pass(0)
		events := w.events.all()
		last := strings.TrimPrefix(events[len(events)-1], "Warning DeletionBlocked ")
		if len(last) > 1024 || !strings.Contains(last, "it owns Pod ns/"+long+"4") || !strings.HasSuffix(last, "--cascade=foreground") {
			t.Fatalf("got %q", events)
		}
	})
}
