package finalizer_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
)

type check = func(context.Context, secret) (finalizer.Hold, error)

func says(hold finalizer.Hold, err error) check {
	return func(context.Context, secret) (finalizer.Hold, error) { return hold, err }
}

func does(after time.Duration, err error) cleanups {
	return cleanups{{Name: "tidy", Run: func(context.Context, secret) (time.Duration, error) { return after, err }}}
}

var (
	errBoom = errors.New("boom")
	free    = says(finalizer.Hold{}, nil)
	taken   = says(finalizer.Hold{By: []string{"a lease"}}, nil)
	broken  = says(finalizer.Hold{}, errBoom)
)

func TestEveryStateHasItsOutcomeWriteAndEvent(t *testing.T) {
	const holds = name + " holds this object "
	never := func(secret) bool { return false }
	former := []string{"old", "example.com/older"}
	panics := func(context.Context, secret) (finalizer.Hold, error) { panic("boom") }
	doomed := terminating("a", name)
	for title, c := range map[string]struct {
		obj                secret
		options            options
		state              finalizer.State
		writes, err, event string
	}{
		"new":                         {obj: live("a", "x/y"), state: finalizer.Protected, writes: `["x/y","` + name + `"]`},
		"protected":                   {obj: live("a", name), state: finalizer.Protected},
		"not selected":                {obj: live("a"), options: options{Selector: never}, state: finalizer.NotProtected},
		"no longer selected":          {obj: live("a", name), options: options{Selector: never}, state: finalizer.Protected},
		"selector panics":             {obj: live("a"), options: options{Selector: func(secret) bool { panic("boom") }}, state: finalizer.NotProtected, err: "panic: boom"},
		"former names":                {obj: live("a", "old", "x/y", "example.com/older"), options: options{FormerNames: former, Selector: never}, state: finalizer.Protected, writes: `["x/y","` + name + `"]`},
		"former and present name":     {obj: live("a", name, "old"), options: options{FormerNames: former}, state: finalizer.Protected, writes: `["` + name + `"]`},
		"release only, new":           {obj: live("a"), options: options{ReleaseOnly: true}, state: finalizer.NotProtected},
		"release only, former name":   {obj: live("a", "old"), options: options{ReleaseOnly: true, FormerNames: former}, state: finalizer.Protected},
		"release only, terminating":   {obj: doomed, options: options{ReleaseOnly: true}, state: finalizer.Released, writes: `[]`},
		"terminating, not ours":       {obj: terminating("a", "x/y"), options: options{Cleanups: does(0, errBoom)}, state: finalizer.NotProtected},
		"terminating, not selected":   {obj: terminating("a", name, "x/y", name), options: options{Selector: never}, state: finalizer.Released, writes: `["x/y"]`},
		"terminating, former name":    {obj: terminating("a", "old", "x/y"), options: options{FormerNames: former}, state: finalizer.Released, writes: `["x/y"]`},
		"cache blocks":                {obj: doomed, options: options{Blockers: blockers{{Live: broken}, {Cached: taken, Live: broken}}}, state: finalizer.Blocked, event: "Normal DeletionBlocked " + holds + "while it is blocked by a lease"},
		"live read blocks":            {obj: doomed, options: options{Blockers: blockers{{Cached: free, Live: taken}}, Cleanups: does(0, errBoom)}, state: finalizer.Blocked, event: "Normal DeletionBlocked " + holds + "while it is blocked by a lease"},
		"blocker counts only":         {obj: doomed, options: options{Blockers: blockers{{Live: says(finalizer.Hold{More: 2}, nil)}}}, state: finalizer.Blocked, event: "Normal DeletionBlocked " + holds + "while it is blocked by 2 others"},
		"blocker needs time":          {obj: doomed, options: options{Blockers: blockers{{Live: says(finalizer.Hold{RetryAfter: -1}, nil)}}}, state: finalizer.Blocked},
		"cache fails":                 {obj: doomed, options: options{Blockers: blockers{{Cached: broken, Live: free}}}, state: finalizer.Blocked, err: "boom", event: "Warning BlockerFailed " + holds + "and will try again: blocker failed: boom"},
		"live read panics":            {obj: doomed, options: options{Blockers: blockers{{Live: panics}}}, state: finalizer.Blocked, err: "boom", event: "Warning BlockerFailed " + holds + "and will try again: blocker failed: panic: boom"},
		"cleanup fails":               {obj: doomed, options: options{Cleanups: does(time.Second, errBoom)}, state: finalizer.CleanupPending, err: "boom", event: "Warning CleanupFailed " + holds + `and will try again: cleanup "tidy" failed: boom`},
		"cleanup not done":            {obj: doomed, options: options{Cleanups: does(time.Second, nil)}, state: finalizer.CleanupPending, event: "Normal CleanupPending " + holds + `until cleanup "tidy" is done`},
		"cleanup's delay is negative": {obj: doomed, options: options{Cleanups: does(-time.Second, nil)}, state: finalizer.CleanupPending, event: "Normal CleanupPending " + holds + `until cleanup "tidy" is done`},
	} {
		t.Run(title, func(t *testing.T) {
			var events journal
			var writes string
			c.options.Recorder = &events
			guard := must(finalizer.New(name, func(_ context.Context, s secret, patch []byte) (secret, error) {
				writes = string(patch)
				return s, nil
			}, c.options))
			before := c.obj.DeepCopy()
			for range 2 { // The second attempt must add no Event.
				outcome, err := guard.Reconcile(t.Context(), c.obj)
				equal(t, "state", outcome.State, c.state)
				if c.err != "" {
					fails(t, err, c.err)
					equal(t, "delay beside an error", outcome.RetryAfter, 0)
				} else if err != nil || outcome.RetryAfter < 0 {
					t.Fatalf("got %+v, %v", outcome, err)
				}
			}
			if c.writes != "" {
				c.writes = `{"metadata":{"uid":"uid-a","resourceVersion":"7","finalizers":` + c.writes + `}}`
			}
			equal(t, "patch", writes, c.writes)
			equal(t, "events", strings.Join(events.all(), "\n"), c.event)
			equal(t, "object", c.obj, before)
			equal(t, "remembered", len(guard.Held()) == 1, c.state == finalizer.Blocked || c.state == finalizer.CleanupPending)
		})
	}
}

func TestCleanupsRunInOrderAndStartOver(t *testing.T) {
	var log journal
	delay := time.Minute
	step := func(name string, after *time.Duration) finalizer.Cleanup[secret] {
		return finalizer.Cleanup[secret]{Name: name, Run: func(context.Context, secret) (time.Duration, error) {
			log.add(name)
			return *after, nil
		}}
	}
	guard := must(finalizer.New(name, log.patch, options{
		Cleanups: cleanups{step("1", new(time.Duration)), step("2", &delay), step("3", new(time.Duration))},
	}))
	equal(t, "outcome", must(guard.Reconcile(t.Context(), terminating("write", name))),
		finalizer.Outcome{State: finalizer.CleanupPending, Hold: finalizer.Hold{By: []string{"2"}, RetryAfter: time.Minute}})
	equal(t, "stats", guard.Stats(), finalizer.Stats{CleanupPending: 1})
	delay = 0
	must(guard.Reconcile(t.Context(), terminating("write", name)))
	equal(t, "steps", log.all(), []string{"1", "2", "1", "2", "3", "write"})
	equal(t, "stats", guard.Stats(), finalizer.Stats{Releases: 1})
}

func TestFailedReleaseIsToldFromAGoneObject(t *testing.T) {
	secrets := corev1.Resource("secrets")
	for title, c := range map[string]struct {
		err    error
		state  finalizer.State
		stats  finalizer.Stats
		events int
	}{
		"gone":             {apierrors.NewNotFound(secrets, "a"), finalizer.Released, finalizer.Stats{}, 0},
		"no such resource": {apierrors.NewGenericServerResponse(404, "PATCH", secrets, "a", "", 0, true), finalizer.Protected, finalizer.Stats{ReleaseFailing: 1, Errors: 1}, 1},
		"conflict":         {apierrors.NewConflict(secrets, "a", errBoom), finalizer.Protected, finalizer.Stats{Conflicts: 1}, 0},
		"forbidden":        {apierrors.NewForbidden(secrets, "a", errBoom), finalizer.Protected, finalizer.Stats{ReleaseFailing: 1, Errors: 1}, 1},
	} {
		t.Run(title, func(t *testing.T) {
			var events journal
			guard := must(finalizer.New(name, func(context.Context, secret, []byte) (secret, error) { return nil, c.err }, options{Recorder: &events}))
			outcome, err := guard.Reconcile(t.Context(), terminating("a", name))
			equal(t, "state", outcome.State, c.state)
			equal(t, "the cause is returned", errors.Is(err, c.err), c.state != finalizer.Released)
			equal(t, "stats", guard.Stats(), c.stats)
			equal(t, "events", len(events.all()), c.events)
		})
	}
}

func TestHeldListsObjectsUntilTheyAreGone(t *testing.T) {
	var log journal
	guard := must(finalizer.New(name, log.patch, options{Blockers: blockers{{Live: taken}}, Recorder: &log}))
	a, b := terminating("a", name), terminating("b", name)
	b.DeletionGracePeriodSeconds = new(int64(30))
	must(guard.Reconcile(t.Context(), a))
	blocked := must(guard.Reconcile(t.Context(), b))
	equal(t, "held", guard.Held(), []finalizer.HeldObject{
		{Key: key("b"), UID: b.UID, Since: b.DeletionTimestamp.Add(-30 * time.Second), Outcome: blocked},
		{Key: key("a"), UID: a.UID, Since: a.DeletionTimestamp.Time, Outcome: blocked},
	})
	equal(t, "stats", guard.Stats(), finalizer.Stats{Blocked: 2})

	a.UID = "namesake"
	must(guard.Reconcile(t.Context(), a))
	equal(t, "events, with one for the namesake", len(log.all()), 3)

	guard.Forget(key("a"))
	must(guard.Reconcile(t.Context(), live("b", name)))
	equal(t, "held", guard.Held(), nil)
}

func TestLongCauseIsShortenedInTheEvent(t *testing.T) {
	var events journal
	guard := must(finalizer.New(name, events.patch, options{Recorder: &events, Cleanups: does(0, errors.New(strings.Repeat("€", 5000)))}))
	_, err := guard.Reconcile(t.Context(), terminating("a", name))
	fails(t, err, "€")
	if message := strings.TrimPrefix(events.all()[0], "Warning CleanupFailed "); len(message) > 1024 || !utf8.ValidString(message) {
		t.Fatalf("message of %d bytes: %q", len(message), message)
	}
}

func TestBadInputIsRefusedByName(t *testing.T) {
	w := newWorld(options{}, finalizer.ReferencesOptions{})
	build := func(name string, o options) error { return errorOf(finalizer.New(name, w.writes.patch, o)) }
	var noClient typedcorev1.PersistentVolumeInterface
	for text, err := range map[string]error{
		`name "" is invalid`:                     build("", options{}),
		`name "a/b/c" is invalid`:                build("a/b/c", options{}),
		`name "Example.com/x y" is invalid`:      build("Example.com/x y", options{}),
		`name "in-use" has no domain`:            build("in-use", options{}),
		`FormerNames[0] "orphan" belongs to`:     build(name, options{FormerNames: []string{"orphan"}}),
		"Options.Reasons.CleanupFailed":          build(name, options{Reasons: finalizer.Reasons{CleanupFailed: "two words"}}),
		"lacks a version or a kind":              build(name, options{Kind: schema.GroupVersionKind{Kind: "Secret"}}),
		"both SameNamespace and Namespaces":      errorOf(finalizer.NewReferences[secret](newFeed(), w.list, secretsOf, finalizer.ReferencesOptions{SameNamespace: true, Namespaces: []string{"a"}})),
		"is the present name":                    build(name, options{FormerNames: []string{name}}),
		"Options.Blockers[0].Live is nil":        build(name, options{Blockers: blockers{{Cached: free}}}),
		"Options.Cleanups[0].Name is empty":      build(name, options{Cleanups: cleanups{{}}}),
		"Options.Cleanups[0].Run is nil":         build(name, options{Cleanups: cleanups{{Name: "x"}}}),
		"its client is nil":                      errorOf(finalizer.New(name, finalizer.PatchClusterScoped(noClient), finalizer.Options[*corev1.PersistentVolume]{})),
		"the object is nil":                      errorOf(w.guard.Reconcile(t.Context(), nil)),
		"the wake function is nil":               errorOf(w.guard.Watch(nil)),
		"the list function is nil":               errorOf(w.guard.Sweep(t.Context(), nil, finalizer.SweepOptions{})),
		"the guard is nil":                       errorOf(finalizer.NewController[secret](nil, newFeed(), finalizer.ControllerOptions{})),
		"the informer is nil":                    errorOf(finalizer.NewController(w.guard, cache.SharedIndexInformer(nil), finalizer.ControllerOptions{})),
		"ControllerOptions.Workers is negative":  errorOf(finalizer.NewController(w.guard, newFeed(), finalizer.ControllerOptions{Workers: -1})),
		"the referrers' informer is nil":         errorOf(finalizer.NewReferences[secret](nil, w.list, secretsOf, finalizer.ReferencesOptions{})),
		"finalizer: the list function is nil":    errorOf(finalizer.NewReferences[secret](newFeed(), nil, secretsOf, finalizer.ReferencesOptions{})),
		"finalizer: the targets function is nil": errorOf(finalizer.NewReferences[secret, *corev1.Pod](newFeed(), w.list, nil, finalizer.ReferencesOptions{})),
		"finalizer: the target is nil":           finalizer.CheckTarget(secret(nil), name),
	} {
		fails(t, err, text)
	}
}

func errorOf[V any](_ V, err error) error { return err }

func TestClusterScopedTypedClientIsPatched(t *testing.T) {
	volume := &corev1.PersistentVolume{}
	volume.Name = "v"
	client := fake.NewClientset(volume)
	guard := must(finalizer.New(name, finalizer.PatchClusterScoped(client.CoreV1().PersistentVolumes()), finalizer.Options[*corev1.PersistentVolume]{}))
	must(guard.Reconcile(t.Context(), volume))
	stored := must(client.Tracker().Get(corev1.SchemeGroupVersion.WithResource("persistentvolumes"), "", "v"))
	equal(t, "finalizers", stored.(*corev1.PersistentVolume).Finalizers, []string{name})
}

func TestCheckTargetAcceptsOnlyLiveProtectedObjects(t *testing.T) {
	for target, want := range map[secret]error{
		live("a", name):        nil,
		live("b", "x/y"):       finalizer.ErrNotProtected,
		terminating("c", name): finalizer.ErrTerminating,
	} {
		if err := finalizer.CheckTarget(target, name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", target.Name, err, want)
		}
	}
}
