package assumecache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tandem/tandem/assumecache"
)

func TestExactlyOneOfManyAssumptionsWins(t *testing.T) {
	base := pv("a", "u", 5, "gold")
	r := newRig(t, assumecache.Options{}, base)
	var wins atomic.Int32
	var group sync.WaitGroup
	for range 64 {
		group.Go(func() {
			if _, err := r.Assume(withClass(base, "silver")); err == nil {
				wins.Add(1)
			}
		})
	}
	group.Wait()
	if stats := r.Stats(); wins.Load() != 1 || stats != (assumecache.Stats{Assumed: 1, Conflicts: 63}) {
		t.Fatalf("%d won, with %+v", wins.Load(), stats)
	}
}

func TestAssumedObjectIsListedUnderItsNewClassOnly(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	a := r.assume(pv("a", "u", 5, "silver"))
	r.want(pv("a", "u", 5, "silver"))
	observed, err := r.Observed(key("a"))
	check(t, err)
	wantList(t, "Observed", []*volume{observed}, []*volume{pv("a", "u", 5, "gold")})
	a.Restore()
	r.want(pv("a", "u", 5, "gold"))
}

func TestOutOfDateHandleChangesNothing(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	first := r.assume(pv("a", "u", 5, "silver"))
	r.put(pv("a", "u", 6, "gold"))
	second := r.assume(pv("a", "u", 6, "bronze"))
	first.Restore()
	check(t, first.Commit(pv("a", "u", 9, "silver")))
	r.want(pv("a", "u", 6, "bronze"))

	check(t, second.Commit(pv("a", "u", 7, "bronze")))
	second.Restore()
	r.want(pv("a", "u", 7, "bronze"))
}

func TestAnswerCountsAfterItsAssumptionWasOvertaken(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	a := r.assume(pv("a", "u", 5, "silver"))
	r.put(pv("a", "u", 6, "bronze"))
	check(t, a.Commit(pv("a", "u", 7, "silver")))
	r.want(pv("a", "u", 7, "silver"))
}

func TestAssumingBuildsOnTheRecordedWrite(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	check(t, r.RecordUpdate(pv("a", "u", 6, "silver")))
	_, err := r.Assume(pv("a", "u", 5, "bronze"))
	wantConflict(t, err)
	r.assume(pv("a", "u", 6, "bronze")).Restore()
	r.want(pv("a", "u", 6, "silver"))

	r.assume(pv("a", "u", 6, "bronze"))
	r.put(pv("a", "u", 6, "silver"))
	r.want(pv("a", "u", 6, "bronze"))
}

func TestResyncKeepsAnAssumptionAndForeignUpdateEndsIt(t *testing.T) {
	for name, version := range map[string]int{"with versions": 5, "without versions": 0} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, assumecache.Options{}, pv("a", "u", version, "gold"))
			r.assume(pv("a", "u", version, "silver"))
			r.relist(8, pv("a", "u", version, "gold"))
			r.want(pv("a", "u", version, "silver"))
			r.put(pv("a", "u", 2*version, "bronze"))
			r.want(pv("a", "u", 2*version, "bronze"))
		})
	}
}

func TestSeveralObjectsAreAssumedAllOrNothing(t *testing.T) {
	a, b := pv("a", "u", 5, "gold"), pv("b", "v", 6, "gold")
	r := newRig(t, assumecache.Options{}, a, b)
	_, err := r.Assume(withClass(a, "silver"), pv("b", "v", 4, "silver"))
	wantConflict(t, err)
	if _, err = r.Assume(withClass(a, "silver"), pv("c", "w", 4, "silver")); !apierrors.IsNotFound(err) {
		t.Fatalf("got %v, want NotFound", err)
	}
	_, err = r.Assume(withClass(a, "silver"), withClass(a, "bronze"))
	wantError(t, err, "given twice")
	r.want(a, b)

	both := r.assume(withClass(a, "silver"), withClass(b, "silver"))
	check(t, both.Commit(pv("a", "u", 7, "silver")))
	r.want(pv("a", "u", 7, "silver"), withClass(b, "silver"))
	both.Restore()
	r.want(pv("a", "u", 7, "silver"), b)
}

func TestAssumingTheCachesOwnObjectIsRefused(t *testing.T) {
	stored, answer := pv("a", "u", 5, "gold"), pv("b", "v", 6, "gold")
	r := newRig(t, assumecache.Options{}, stored)
	check(t, r.RecordCreate(answer))
	for _, own := range []*volume{stored, answer} {
		_, err := r.Assume(own)
		wantError(t, err, "DeepCopy")
	}
}

func TestWriteCommitsWhatWasWrittenAndRestoresTheRest(t *testing.T) {
	refused := errors.New("refused")
	for name, second := range map[string]func() (*volume, error){
		"error":        func() (*volume, error) { return nil, refused },
		"panic":        func() (*volume, error) { panic(refused) },
		"nil answer":   func() (*volume, error) { return nil, nil },
		"wrong answer": func() (*volume, error) { return pv("a", "u", 8, "bronze"), nil },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pv("a", "u", 5, "gold"), pv("b", "v", 6, "gold")
			r := newRig(t, assumecache.Options{}, a, b)
			defer func() {
				if panicked := recover() != nil; panicked != (name == "panic") {
					t.Errorf("panicked: %v", panicked)
				}
				r.want(pv("a", "u", 7, "silver"), b)
			}()
			answers, err := r.Write(t.Context(), func(_ context.Context, v *volume) (*volume, error) {
				if v.Name == "b" {
					return second()
				}
				r.want(withClass(a, "silver"), withClass(b, "silver"))
				return pv("a", "u", 7, "silver"), nil
			}, withClass(a, "silver"), withClass(b, "silver"))
			if len(answers) != 1 || err == nil || errors.Is(err, refused) != (name == "error") {
				t.Errorf("got %d answers and error %v", len(answers), err)
			}
		})
	}
}

func TestWriteSendsNothingOnceItsContextHasEnded(t *testing.T) {
	r := newRig(t, assumecache.Options{}, pv("a", "u", 5, "gold"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Write(ctx, func(context.Context, *volume) (*volume, error) { return pv("a", "u", 6, "silver"), nil }, pv("a", "u", 5, "silver"))
	wantError(t, err, context.Canceled.Error())
	r.want(pv("a", "u", 5, "gold"))
}
