package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/engine"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestHookThatHangsIsLeftBehindAndCountsAsARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, hook := range map[string]func(context.Context) (int, error){
			"deadline exceeded":   func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() },
			"Hook did not return": func(context.Context) (int, error) { <-t.Context().Done(); return 0, nil },
		} {
			began := time.Now()
			_, err := engine.CallHook(t.Context(), "Hook", hook)
			if !engine.Refused(err) || !strings.Contains(err.Error(), name) || time.Since(began) > time.Minute {
				t.Errorf("got %v after %s, want %q", err, time.Since(began), name)
			}
		}
	})
}

func newQueue() *engine.Queue {
	return engine.NewQueue(engine.QueueOptions{Clock: clock.RealClock{}, Started: func(string) bool { return false }})
}

func TestKeyIsReconciledByOneAtATimeAndRetriedUntilItSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, calls atomic.Int32
		reconcile := func(context.Context, string) (time.Duration, error) {
			if running.Add(1) > 1 {
				t.Error("two reconciles of one key overlap")
			}
			defer running.Add(-1)
			time.Sleep(time.Second)
			if calls.Add(1) < 8 {
				return 0, apierrors.NewConflict(corev1.Resource("claims"), "db", errors.New("overtaken"))
			}
			return 0, nil
		}
		q := newQueue()
		go q.Run(t.Context(), 4, reconcile, reconcile)
		q.Add("key")
		q.AddToBacklog("key")
		var hosts sync.WaitGroup
		for range 2 {
			hosts.Go(func() { _ = q.Do(t.Context(), "key", reconcile) })
		}
		hosts.Wait()
		if pass(time.Hour); calls.Load() < 8 || q.Failures("key") != 0 {
			t.Errorf("it ended after %d calls, with %d failures", calls.Load(), q.Failures("key"))
		}
	})
}

func TestBacklogKeepsNoWorkerFromNewKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var served atomic.Bool
		q := newQueue()
		go q.Run(t.Context(), 1,
			func(context.Context, string) (time.Duration, error) { served.Store(true); return 0, nil },
			func(ctx context.Context, _ string) (time.Duration, error) { <-ctx.Done(); return 0, nil })
		for i := range 100 {
			q.AddToBacklog(fmt.Sprint(i))
		}
		q.Add("new")
		if synctest.Wait(); !served.Load() {
			t.Error("the new key waits behind the backlog")
		}
	})
}

func drain(recorder *record.FakeRecorder) (all []string) {
	for len(recorder.Events) > 0 {
		all = append(all, <-recorder.Events)
	}
	return all
}

func TestStateThatNeedsAPersonIsRepeatedWithinTheHourAmidRelayedWarnings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := record.NewFakeRecorder(1000)
		events := engine.StartEvents(t.Context(), new(sync.WaitGroup), recorder, nil, "edge-1", clock.RealClock{})
		for i := range 100 {
			events.Relay("key", fmt.Sprint(i), engine.Event{Type: "Warning", Reason: "Noise", Message: fmt.Sprint(i)})
			events.Repeat("key", engine.Event{Type: "Warning", Reason: "Lost", Message: "gone"})
		}
		// client-go's recorder, which a host may pass, allows 25 for an object.
		if first := drain(recorder); len(first) >= 25 || len(slices.DeleteFunc(first, func(e string) bool { return e != "Warning Lost gone" })) != 1 {
			t.Errorf("at first: %q", first)
		}
		for hour := range 3 {
			if pass(59 * time.Minute); !slices.Contains(drain(recorder), "Warning Lost gone") {
				t.Errorf("no repeat in hour %d", hour)
			}
		}
		events.Drop("key", true)
		if pass(time.Hour); len(recorder.Events) > 0 {
			t.Errorf("after its end: %q", drain(recorder))
		}
	})
}

func TestRefusedEventIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, refusals := fake.NewSimpleClientset(), 3
		client.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
			refusals--
			return refusals >= 0, nil, apierrors.NewTooManyRequests("busy", 1)
		})
		events := engine.StartEvents(t.Context(), new(sync.WaitGroup), nil, client.CoreV1(), "edge-1", clock.RealClock{})
		events.Say("key", engine.Warning(corev1.ObjectReference{Name: "volume"}, "Lost", "gone"))
		pass(time.Minute)
		if stored, err := client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{}); err != nil || len(stored.Items) != 1 {
			t.Errorf("got %v, %v", stored, err)
		}
	})
}
