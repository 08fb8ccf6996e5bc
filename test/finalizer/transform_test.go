package finalizer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tandem/tandem/finalizer"
)

const theirs = "example.com/theirs"

// showing returns the copy that an informer has whose transform keeps only some finalizers.
func showing(obj object, kept ...string) object {
	obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), func(f string) bool { return !slices.Contains(kept, f) }))
	return obj
}

func TestFinalizerThatATransformHidesSurvivesProtectionAndRelease(t *testing.T) {
	t.Parallel()
	for what, withVersion := range map[string]bool{"with its version": true, "without its version": false} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			s, guard := newSpace(t), plainGuard(name, options{})
			step := func(want finalizer.State, finalizers ...string) {
				t.Helper()
				cached := showing(s.get(quota, "q"), name)
				if !withVersion {
					cached.SetResourceVersion("")
				}
				outcome, err := guard.Reconcile(t.Context(), cached)
				if got := s.get(quota, "q").GetFinalizers(); err != nil || outcome.State != want || !slices.Equal(got, finalizers) {
					t.Fatalf("got %s and %q with error %v, want %s and %q", outcome.State, got, err, want, finalizers)
				}
			}
			s.create(quota, "q", "", theirs)
			step(finalizer.Protected, theirs, name)
			s.delete(quota, "q")
			step(finalizer.Released, theirs)
		})
	}
}

func TestTransformThatHidesOurOwnFinalizerIsReported(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	_, err := plainGuard(name, options{}).Reconcile(t.Context(), showing(s.create(quota, "q", "", theirs, name)))
	if err == nil || !strings.Contains(err.Error(), "have the informer's transform keep finalizers") {
		t.Errorf("got %v", err)
	}
	s.awaitFinalizers("q", theirs, name)
}

func TestObjectWhoseFinalizersWereEmptiedIsProtectedInOneWrite(t *testing.T) {
	t.Parallel()
	h := newSpace(t).newHost(hostOptions{})
	h.create(quota, "q", "", theirs)
	h.patch(quota, "q", `{"metadata":{"finalizers":[]}}`)
	outcome, err := h.guard.Reconcile(t.Context(), h.get(quota, "q"))
	if err != nil || outcome.State != finalizer.Protected || h.writes.Load() != 1 {
		t.Errorf("got %s after %d writes, with error %v", outcome.State, h.writes.Load(), err)
	}
}
