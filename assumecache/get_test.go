package assumecache_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tandem/tandem/assumecache"
)

func TestGetIsSteadyWhileOtherAssumptionsComeAndGo(t *testing.T) {
	names := strings.Fields("a b c d e f g h i j")
	for _, open := range []int{1, 3, 6} {
		informer := newManualInformer()
		var volumes []*volume
		for i := range 10 {
			volumes = append(volumes, pv(names[i], fmt.Sprint("u", i), i+1, "gold"))
			check(t, informer.store.Add(volumes[i]))
		}
		r := openRig(t, informer, assumecache.Options{})
		want := map[string]string{names[8]: "gold"}
		for _, v := range volumes[:open] {
			r.assume(withClass(v, "silver"))
			want[v.Name] = "silver"
		}
		var done atomic.Bool
		var writer sync.WaitGroup
		writer.Go(func() {
			for !done.Load() {
				a, err := r.Assume(withClass(volumes[9], "bronze"))
				if a.Restore(); err != nil {
					t.Error(err)
				}
			}
		})
		for i := 0; i < 500 && !t.Failed(); i++ {
			for name, class := range want {
				if got, err := r.Get(key(name)); err != nil || got.Name != name || got.Spec.StorageClassName != class {
					t.Errorf("with %d assumptions, %s is not %s: %v, %v", open, name, class, got, err)
				}
			}
		}
		done.Store(true)
		writer.Wait()
		r.Close()
	}
}
