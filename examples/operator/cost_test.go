package main

import (
	"context"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
	"github.com/tandem/tandem/test/harness"
)

// runPlain serves claims with the manager's client and no predicates.
func runPlain(ctx context.Context, cluster *rest.Config, options manager.Options) error {
	mgr, err := newManager(cluster, options)
	if err != nil {
		return err
	}
	c := mgr.GetClient()
	err = builder.ControllerManagedBy(mgr).For(&quotav1.QuotaClaim{}).Owns(&corev1.ResourceQuota{}).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			claim, quota := &quotav1.QuotaClaim{}, &corev1.ResourceQuota{}
			if err := c.Get(ctx, req.NamespacedName, claim); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			err := c.Get(ctx, req.NamespacedName, quota)
			switch {
			case apierrors.IsNotFound(err):
				err = client.IgnoreAlreadyExists(c.Create(ctx, newQuota(claim)))
			case err == nil && !equality.Semantic.DeepEqual(quota.Spec.Hard, claim.Spec.Hard):
				quota.Spec.Hard = claim.Spec.Hard
				err = c.Update(ctx, quota)
			}
			if err != nil || claim.Status.Phase == quotav1.Ready {
				return reconcile.Result{}, err
			}
			claim.Status.Phase = quotav1.Ready
			return reconcile.Result{}, c.Status().Update(ctx, claim)
		}))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// compare measures the operator and its plain twin, each in a world of its own.
func compare[R any](t *testing.T, measure func(*world, program) R) (with, without R) {
	t.Run("with", func(t *testing.T) { with = measure(newWorld(t), run) })
	t.Run("without", func(t *testing.T) { without = measure(newWorld(t), runPlain) })
	t.Logf("with the primitives: %+v; without: %+v", with, without)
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
		t.Error("want one create with the primitives, and more without")
	}
}
