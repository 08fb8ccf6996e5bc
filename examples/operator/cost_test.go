package main

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
	"github.com/tandem/tandem/test/harness"
)

// runPlain runs the same reconciler without the adapter.
func runPlain(ctx context.Context, cluster *rest.Config, options manager.Options, _ prometheus.Registerer) error {
	options, err := withDefaults(options)
	if err != nil {
		return err
	}
	mgr, err := manager.New(cluster, options)
	if err != nil {
		return err
	}
	if err := watches(mgr).Complete(&reconciler{mgr.GetClient()}); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// compare measures the operator and its plain twin, each in a world of its own.
func compare[R any](t *testing.T, measure func(*world, program) R) (with, without R) {
	t.Run("with", func(t *testing.T) { with = measure(newWorld(t), run) })
	t.Run("without", func(t *testing.T) { without = measure(newWorld(t), runPlain) })
	t.Logf("with the adapter: %+v; without: %+v", with, without)
	return with, without
}

func TestOwnWritesCauseNoReconcile(t *testing.T) {
	const claims = 20
	type cost struct{ reconciles, writes, refused, liveReads int }
	with, without := compare(t, func(w *world, operator program) cost {
		before := w.reconciles()
		stop := w.start(operator)
		for i := range claims {
			w.settle(fmt.Sprint("team-", i))
		}
		stop()
		requests := w.recorder.Requests()
		return cost{w.reconciles() - before, len(requests.Writes()), len(requests.Writes().Refused()), len(requests.LiveReads())}
	})
	// One reconcile for each claim and one for each stranger's edit. A create, a status and a revert for each claim.
	if want := (cost{reconciles: 2 * claims, writes: 3 * claims}); with != want {
		t.Errorf("want %+v", want)
	}
	if without.reconciles <= with.reconciles {
		t.Error("the plain operator was not woken by its writes")
	}
}

func TestLaggingInformerCausesNoSecondCreate(t *testing.T) {
	with, without := compare(t, func(w *world, operator program) (creates int) {
		w.start(operator)
		w.settle("synced")
		w.quotaWatch.Lock()
		resume := sync.OnceFunc(w.quotaWatch.Unlock)
		defer resume()

		w.create(w.claim("team", "10"))
		w.awaitPhase("team", quotav1.Ready)
		w.setPods(w.claim("team", "10"), "20")
		w.create(w.claim("next", "1")) // One worker takes the claims in turn.
		w.awaitPhase("next", quotav1.Ready)
		resume()
		w.awaitPods("team", "20")
		return len(w.writesTo("team").Where(func(r harness.Request) bool { return r.Verb == "create" }))
	})
	if with != 1 || without < 2 {
		t.Error("want one create with the adapter, and more without")
	}
}
