package loop_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
)

var (
	now  = time.Unix(1e6, 0)
	four = []plan.Objects{plan.TheLowerClaim, plan.TheLowerVolume, plan.TheUpperClaim, plan.TheUpperVolume}
	name = cache.ObjectName{Name: "db"}
)

// objects is a cache, or what the servers have, with one object of each kind.
type objects map[plan.Objects]*metav1.ObjectMeta

func (all objects) Find(key loop.Key) []loop.Object {
	if all[key.Kind] == nil {
		return nil
	}
	return []loop.Object{all[key.Kind]}
}

func (all objects) Observed(key loop.Key) loop.Object { return cmp.Or(all.Find(key)...) }

// always looks at the four objects, and then takes the same step.
func always(step plan.Step, patch string) func(*loop.Reader) plan.Decision {
	return func(r *loop.Reader) plan.Decision {
		for _, kind := range slices.Backward(four) {
			loop.Get[*metav1.ObjectMeta](r, kind, name)
		}
		d, _ := r.UnlessRefused(plan.Decision{Step: step, Patch: patch, Object: &metav1.ObjectMeta{Name: name.Name}})
		return d
	}
}

// readUntilWrite returns the kinds that are read, and the request that follows.
func readUntilWrite(l *loop.Loop, cached, stored objects, decide func(*loop.Reader) plan.Decision) (read []plan.Objects, r loop.Request) {
	for r = l.Next(cached, now, decide); r.Read; r = l.Next(cached, now, decide) {
		read = append(read, r.Kind)
		l.Read(r.Key, stored.Find(r.Key))
	}
	return read, r
}

func expectReads(t *testing.T, got []plan.Objects, want ...plan.Objects) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("read %v, want %v", got, want)
	}
}

func TestEachWriteHasLiveReadsOfItsOwnWithTheUpperObjectsLast(t *testing.T) {
	var l loop.Loop
	for range 2 {
		read, r := readUntilWrite(&l, nil, nil, always(plan.DeleteLowerClaim, ""))
		expectReads(t, read, four...)
		l.Wrote(r, nil)
	}
}

func TestWriteWithAnUnknownOutcomeIsFollowedByARead(t *testing.T) {
	var l loop.Loop
	_, r := readUntilWrite(&l, nil, nil, always(plan.CreateLowerClaim, ""))
	l.Doubt(r)
	l.End(r.Decision)
	read, _ := readUntilWrite(&l, nil, nil, always(plan.NoStep, ""))
	expectReads(t, read, plan.TheLowerClaim)
}

func TestClaimIsReadAgainAfterItsVolumeHasChanged(t *testing.T) {
	cached, stored := objects{plan.TheUpperVolume: {ResourceVersion: "1"}}, objects{plan.TheUpperVolume: {ResourceVersion: "2"}}
	read, _ := readUntilWrite(new(loop.Loop), cached, stored, always(plan.DestroyLowerClaim, ""))
	expectReads(t, read, plan.TheUpperClaim, plan.TheUpperVolume, plan.TheUpperClaim)
}

func TestUpperObjectsAreReadAgainAfterADeletionBelow(t *testing.T) {
	var l loop.Loop
	decide := always(plan.LetDiskGo, "")
	l.Read(l.Next(objects{}, now, decide).Key, nil)
	read, _ := readUntilWrite(&l, objects{plan.TheLowerClaim: {DeletionTimestamp: &metav1.Time{}}}, nil, decide)
	expectReads(t, read, plan.TheUpperClaim, plan.TheUpperVolume)
}

func TestPatchThatWasUndoneIsRepeatedOnlyOnLiveReads(t *testing.T) {
	var l loop.Loop
	decide := always(plan.RetainDisk, "{}")
	read, r := readUntilWrite(&l, nil, nil, decide)
	expectReads(t, read)
	l.Wrote(r, nil)
	l.End(plan.Decision{})
	if read, r = readUntilWrite(&l, nil, nil, decide); r.Step != plan.RetainDisk {
		t.Errorf("got %s, want the patch again", r.Step)
	}
	expectReads(t, read, four...)

	l.Wrote(r, nil)
	if _, r = readUntilWrite(&l, nil, nil, decide); !r.Rests() || r.Notice.Reason != plan.ReasonRefused || r.Recheck != 0 {
		t.Errorf("after the server has dropped it, got %+v, want a warning and no retry", r.Decision)
	}
}

func TestRefusedWriteIsTriedAgainAtGrowingIntervals(t *testing.T) {
	var l loop.Loop
	decide, at := always(plan.CreateLowerClaim, ""), now
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 128} {
		r := l.Next(objects{}, at, decide)
		if r.Step != plan.CreateLowerClaim {
			t.Fatalf("got %+v, want another try", r.Decision)
		}
		l.Refused(r, "over quota", at)
		if r = l.Next(objects{}, at, decide); !r.Rests() || r.Recheck != seconds*time.Second {
			t.Fatalf("got %+v, want a wait of %d seconds", r.Decision, seconds)
		}
		at = at.Add(r.Recheck)
	}
}

func TestSamePatchOfAnotherObjectIsNoRepeat(t *testing.T) {
	var l loop.Loop
	_, r := readUntilWrite(&l, nil, nil, always(plan.LetDuplicateGo, "{}"))
	l.Wrote(r, nil)
	other := func(*loop.Reader) plan.Decision {
		return plan.Decision{Step: plan.LetDuplicateGo, Patch: "{}", Object: &metav1.ObjectMeta{Name: "other"}}
	}
	if _, r = readUntilWrite(&l, nil, nil, other); r.Step != plan.LetDuplicateGo || len(l.Refusals) > 0 {
		t.Errorf("got %s and refusals %v, want the patch", r.Step, l.Refusals)
	}
}
