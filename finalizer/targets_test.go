package finalizer_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
	"github.com/tandem/tandem/internal/benchreport"
)

// BenchmarkTargets times a whole Reconcile of a blocked target. Every referrer refers to that one target, which is the
// worst case for an index.
func BenchmarkTargets(b *testing.B) {
	target := terminating("a", name)
	contenders := func(referrers int) (decide, drain, scan func(n int)) {
		w := plainWorld()
		store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
		nth := func(i int) *corev1.Pod { return pod(fmt.Sprintf("p%09d", i), target.Name) }
		for i := range referrers {
			p := nth(i)
			w.pods.OnAdd(p, true)
			if err := store.Add(p); err != nil {
				b.Fatal(err)
			}
		}
		decide = func(n int) {
			for range n {
				outcome, err := w.guard.Reconcile(context.Background(), target)
				if err != nil || outcome.State != finalizer.Blocked || len(outcome.By)+outcome.More != referrers {
					b.Fatalf("got %+v, %v", outcome, err)
				}
			}
		}
		// The least referrer, which the last decision named, goes each time. A new one keeps the number up.
		least := 0
		drain = func(n int) {
			for range n {
				w.pods.OnDelete(nth(least))
				w.pods.OnAdd(nth(least+referrers), false)
				least++
				decide(1)
			}
		}
		scan = func(n int) {
			for range n {
				var found int
				for _, p := range must(listers.NewPodLister(store).List(labels.Everything())) {
					for _, s := range p.Spec.ImagePullSecrets {
						if s.Name == target.Name && p.Namespace == target.Namespace {
							found++
						}
					}
				}
				if found != referrers {
					b.Fatalf("found %d", found)
				}
			}
		}
		return decide, drain, scan
	}
	few, drainFew, _ := contenders(1_000)
	many, drainMany, scan := contenders(100_000)
	for b.Loop() {
		ns := benchreport.Measure(12*time.Second, few, many, scan, drainFew, drainMany)
		ns[1].Over(ns[0]).AtMost("finalizer", "time to decide blocked, 100,000 referrers over 1,000", 2, "x")
		ns[2].Over(ns[1]).AtLeast("finalizer", "speed of deciding blocked over a lister scan, 100,000 referrers", 100, "x")
		ns[4].Over(ns[3]).AtMost("finalizer", "time to replace a named referrer and decide, 100,000 referrers over 1,000", 2, "x")
		ns[2].Over(ns[4]).AtLeast("finalizer", "speed of replacing a named referrer and deciding over a lister scan, 100,000 referrers", 100, "x")
	}
}
