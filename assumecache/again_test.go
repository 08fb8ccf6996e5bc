package assumecache_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem/tandem/assumecache"
)

func (r *rig) assumeAgain(volumes ...*volume) *assumecache.Assumption[*volume] {
	r.t.Helper()
	a, err := r.AssumeAgain(volumes...)
	check(r.t, err)
	return a
}

func TestSharedAssumptionsAreRestoredInAnyOrder(t *testing.T) {
	base := pv("a", "u", 5, "none")
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		r := newRig(t, assumecache.Options{}, base)
		var open []*assumecache.Assumption[*volume]
		for _, class := range classes {
			open = append(open, r.assumeAgain(withClass(base, class)))
			r.want(withClass(base, class))
		}
		for _, i := range order {
			_, err := r.Assume(withClass(base, "gold"))
			wantConflict(t, err)
			open[i].Restore()
			open[i] = nil
			want := base
			for j, a := range open {
				if a != nil {
					want = withClass(base, classes[j])
				}
			}
			r.want(want)
		}
		r.assume(withClass(base, "gold"))
	}
}

func TestChangeOnTheServerEndsAllSharedAssumptions(t *testing.T) {
	for _, version := range []int{5, 0} {
		base, changed := pv("a", "u", version, "none"), pv("a", "u", 2*version, "bronze")
		for _, change := range []func(*rig, *assumecache.Assumption[*volume]){
			func(r *rig, _ *assumecache.Assumption[*volume]) { r.put(changed) },
			func(r *rig, _ *assumecache.Assumption[*volume]) { check(t, r.RecordUpdate(changed)) },
			func(_ *rig, first *assumecache.Assumption[*volume]) { check(t, first.Commit(changed)) },
		} {
			r := newRig(t, assumecache.Options{}, base)
			first := r.assume(withClass(base, "gold"))
			second := r.assumeAgain(withClass(base, "silver"))
			r.want(withClass(base, "silver"))
			change(r, first)
			r.want(changed)
			second.Restore()
			r.want(changed)
			if stats := r.Stats(); stats.Assumed != 0 {
				t.Fatalf("got %+v", stats)
			}
		}
	}
}

func TestSharedAssumptionHasItsOwnTimeLimitAndNeedsACurrentCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := pv("a", "u", 5, "none")
		r := newRig(t, assumecache.Options{TTL: time.Minute}, base)
		r.assume(withClass(base, "gold"))
		_, err := r.AssumeAgain(pv("a", "u", 4, "silver"))
		wantConflict(t, err)
		time.Sleep(40 * time.Second)
		shared, err := r.Get(key("a"))
		check(t, err)
		r.assumeAgain(shared)
		time.Sleep(40 * time.Second)
		r.want(shared)
		time.Sleep(40 * time.Second)
		r.want(base)
	})
}
