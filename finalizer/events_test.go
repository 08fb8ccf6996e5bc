package finalizer_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tandem/tandem/finalizer"
)

func TestDrainingTargetGivesFewEventsAndTheLastIsRight(t *testing.T) {
	for pace, most := range map[time.Duration]int{time.Millisecond: 3, time.Second: 12, 10 * time.Second: 25} {
		synctest.Test(t, func(t *testing.T) {
			w := plainWorld()
			for i := range 400 {
				w.pods.OnAdd(pod(fmt.Sprint(i), "a"), false)
			}
			w.pods.OnAdd(pod("stays", "a"), false)
			targets, _ := runController(t, w.guard)
			targets.OnAdd(terminating("a", name), false)
			for i := range 400 {
				pass(pace)
				w.pods.OnDelete(pod(fmt.Sprint(i)))
			}
			pass(5 * time.Minute)
			events := w.events.all()
			if len(events) > most || !strings.HasSuffix(events[len(events)-1], "blocked by Pod ns/stays") {
				t.Errorf("at a pace of %v, got %d Events, want %d at most: %q", pace, len(events), most, events)
			}
			equal(t, "lists", w.refs.Stats().Lists, 0)
			equal(t, "retry once the Event is right", w.decide("a").RetryAfter, 0)
		})
	}
}

func TestWarningDoesNotWaitBehindChangesOfReferrers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(options{Cleanups: does(0, errBoom)}, finalizer.ReferencesOptions{})
		for i := range 5 {
			w.pods.OnAdd(pod("p", "a"), false)
			w.pods.OnAdd(pod(fmt.Sprint(i), "a"), false)
			w.decide("a")
			w.pods.OnDelete(pod(fmt.Sprint(i)))
		}
		w.pods.OnDelete(pod("p"))
		fails(t, errorOf(w.guard.Reconcile(t.Context(), terminating("a", name))), "boom")
		events := w.events.all()
		if len(events) != 3 || !strings.HasPrefix(events[2], "Warning CleanupFailed") {
			t.Fatalf("got %q", events)
		}
	})
}

func TestNilPointersAsClockAndRecorderMeanTheDefaults(t *testing.T) {
	var noClock *clocktesting.FakeClock
	var writes journal
	w := newWorld(options{}, finalizer.ReferencesOptions{Clock: noClock})
	w.store(pod("p", "a"))
	guard := must(finalizer.New(name, writes.patch, options{Blockers: blockers{w.refs.Blocker()}, Clock: noClock, Recorder: (*journal)(nil)}))
	equal(t, "state", must(guard.Reconcile(t.Context(), terminating("a", name))).State, finalizer.Blocked)
}
