package finalizer_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem/tandem/finalizer"
)

func TestAnswerDecidesWhetherAWriteHappened(t *testing.T) {
	for title, c := range map[string]struct {
		obj, answer secret
		state       finalizer.State
		err         string
	}{
		"protected":             {live("a"), live("a", name), finalizer.Protected, ""},
		"finalizer stripped":    {live("a"), live("a"), finalizer.NotProtected, "stored the object without " + name},
		"both names stripped":   {live("a", "old"), live("a"), finalizer.NotProtected, "stored the object without " + name},
		"former name put back":  {live("a", "old"), live("a", name, "old"), finalizer.Protected, "kept old"},
		"released":              {terminating("a", name), terminating("a", "x/y"), finalizer.Released, ""},
		"finalizer put back":    {terminating("a", name), terminating("a", name), finalizer.Protected, "kept " + name},
		"held by a former name": {terminating("a", name, "old"), terminating("a", "old"), finalizer.Protected, "kept old"},
	} {
		for _, inPlace := range []bool{false, true} {
			t.Run(title, func(t *testing.T) {
				guard := must(finalizer.New(name, func(_ context.Context, s secret, _ []byte) (secret, error) {
					if !inPlace {
						s = live("")
					}
					c.answer.DeepCopyInto(s)
					s.ResourceVersion = "8"
					return s, nil
				}, options{FormerNames: []string{"old"}}))
				latest, outcome, err := guard.Step(t.Context(), c.obj.DeepCopy())
				equal(t, "state", outcome.State, c.state)
				equal(t, "version returned", latest.ResourceVersion, "8")
				stats := guard.Stats()
				equal(t, "counted as done", stats.Protections+stats.Releases == 1, c.err == "")
				if c.err != "" || err != nil {
					fails(t, err, "accepted the patch, but "+c.err)
				}
			})
		}
	}
}

func TestStepReturnsItsArgumentWithoutAnAnswer(t *testing.T) {
	for _, answer := range []secret{nil, {}} {
		guard := must(finalizer.New(name, func(context.Context, secret, []byte) (secret, error) { return answer, nil }, options{}))
		for obj, state := range map[secret]finalizer.State{
			live("a"): finalizer.Protected, live("b", name): finalizer.Protected, terminating("c"): finalizer.NotProtected, terminating("d", name): finalizer.Released,
		} {
			if latest, outcome, err := guard.Step(t.Context(), obj); latest != obj || outcome.State != state || err != nil {
				t.Errorf("%s: got %v, %v, %v", obj.Name, latest, outcome, err)
			}
		}
	}
}

func TestWebhookThatUndoesAndStampsEachWriteCausesNoHotLoop(t *testing.T) {
	for _, obj := range []secret{live("a"), terminating("a", name)} {
		synctest.Test(t, func(t *testing.T) {
			var targets *feed
			var writes atomic.Int64
			targets, _ = runController(t, must(finalizer.New(name, func(_ context.Context, s secret, _ []byte) (secret, error) {
				stamped := s.DeepCopy()
				if n := writes.Add(1); n < 100 {
					stamped.ResourceVersion = strconv.FormatInt(7+n, 10)
					targets.OnUpdate(s, stamped)
				}
				return stamped, nil
			}, options{})))
			targets.OnAdd(obj, false)
			pass(time.Minute)
			equal(t, "writes in a minute, with waits that double from 50 ms", writes.Load(), 11)

			edited := obj.DeepCopy()
			edited.ResourceVersion = "1000"
			targets.OnUpdate(obj, edited)
			pass(0)
			equal(t, "writes after somebody else's edit", writes.Load(), 12)
		})
	}
}

func TestChosenReasonsReplaceTheDefaults(t *testing.T) {
	reasons := finalizer.Reasons{DeletionBlocked: "InUse", BlockerFailed: "Unsure", CleanupPending: "Busy", CleanupFailed: "Broken", ReleaseFailed: "Stuck"}
	for want, o := range map[string]options{
		"Normal InUse":   {Blockers: blockers{{Live: taken}}},
		"Warning Unsure": {Blockers: blockers{{Live: broken}}},
		"Normal Busy":    {Cleanups: does(time.Second, nil)},
		"Warning Broken": {Cleanups: does(0, errBoom)},
		"Warning Stuck":  {},
	} {
		var events journal
		o.Recorder, o.Reasons = &events, reasons
		guard := must(finalizer.New(name, func(context.Context, secret, []byte) (secret, error) { return nil, errBoom }, o))
		_, _ = guard.Reconcile(t.Context(), terminating("a", name))
		if got := events.all(); len(got) != 1 || !strings.HasPrefix(got[0], want+" ") {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
