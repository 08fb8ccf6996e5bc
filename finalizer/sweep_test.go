package finalizer_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
)

func listSecrets(client *fake.Clientset) finalizer.ListFunc {
	return func(ctx context.Context, namespace string, o metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Secrets(namespace).List(ctx, o)
	}
}

func TestDryRunForetellsTheSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := []runtime.Object{live("a", "old", "x/y"), live("foreign", "x/y"), terminating("used", name)}
		removed := []cache.ObjectName{key("a")}
		for i := range 20 { // Enough for the lists to be paced.
			objects = append(objects, terminating(fmt.Sprintf("t%02d", i), name))
			removed = append(removed, key(fmt.Sprintf("t%02d", i)))
		}
		client := fake.NewClientset(objects...)
		w := plainWorld()
		w.pods.OnAdd(pod("p", "used", "a"), false)
		var cleaned journal
		guard := must(finalizer.New(name, finalizer.PatchNamespaced(client.CoreV1().Secrets), options{
			FormerNames: []string{"old"}, Blockers: blockers{w.refs.Blocker()}, Recorder: &w.events,
			Cleanups: cleanups{{Name: "tidy", Run: func(_ context.Context, s secret) (time.Duration, error) {
				cleaned.add(s.Name)
				return 0, nil
			}}},
		}))

		dry := must(guard.Sweep(t.Context(), listSecrets(client), finalizer.SweepOptions{DryRun: true}))
		for _, action := range client.Actions() {
			equal(t, "verb in a dry run", action.GetVerb(), "list")
		}
		equal(t, "cleanups and events in a dry run", append(cleaned.all(), w.events.all()...), nil)
		equal(t, "removed", dry.Removed, removed)
		equal(t, "held by", dry.Held[0].By, []string{"Pod ns/p"})

		equal(t, "result", must(guard.Sweep(t.Context(), listSecrets(client), finalizer.SweepOptions{})), dry)
		equal(t, "finalizers", must(client.CoreV1().Secrets("ns").Get(t.Context(), "a", metav1.GetOptions{})).Finalizers, []string{"x/y"})

		forced := must(guard.Sweep(t.Context(), listSecrets(client), finalizer.SweepOptions{Force: true}))
		equal(t, "forced result", forced, finalizer.SweepResult{Removed: []cache.ObjectName{key("used")}})
		equal(t, "cleanups", len(cleaned.all()), 20)
	})
}

func TestSweepRetriesConflictsAndGoesOnAfterFailures(t *testing.T) {
	client := fake.NewClientset(live("denied", name), live("raced", name), live("restless", name))
	raced := false
	client.PrependReactor("patch", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		target := action.(clienttesting.PatchAction).GetName()
		if target == "denied" {
			return true, nil, errBoom
		}
		conflict := target == "restless" || !raced
		raced = raced || target == "raced"
		return conflict, nil, apierrors.NewConflict(corev1.Resource("secrets"), target, errBoom)
	})
	guard := must(finalizer.New(name, finalizer.PatchNamespaced(client.CoreV1().Secrets), options{}))
	result, err := guard.Sweep(t.Context(), listSecrets(client), finalizer.SweepOptions{})
	fails(t, err, "on ns/denied: boom")
	fails(t, err, "on ns/restless: the copy decided on is out of date")
	equal(t, "removed", result.Removed, []cache.ObjectName{key("raced")})
	equal(t, "held", len(result.Held), 2)
}

func TestSweepWaitsForTheControllersAttempt(t *testing.T) {
	for _, force := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			client := fake.NewClientset(terminating("a", name))
			var log journal
			guard := must(finalizer.New(name, log.patch, options{ReleaseOnly: true, Cleanups: cleanups{{
				Name: "slow",
				Run: func(context.Context, secret) (time.Duration, error) {
					log.add("begin")
					time.Sleep(time.Minute)
					log.add("end")
					return 0, nil
				},
			}}}))
			targets, _ := runController(t, guard)
			targets.OnAdd(terminating("a", name), false)
			synctest.Wait()

			impatient, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			fails(t, errorOf(guard.Sweep(impatient, listSecrets(client), finalizer.SweepOptions{Force: force})), "the attempt under way")
			must(guard.Sweep(t.Context(), listSecrets(client), finalizer.SweepOptions{Force: force}))
			want := []string{"begin", "end", "a", "begin", "end", "a"}
			if force {
				want = []string{"begin", "end", "a", "a"}
			}
			equal(t, "cleanups and writes", log.all(), want)
		})
	}
}
