package adapter

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
)

// rival returns a rig that stands for election in r's namespace, and works there.
func (r *rig) rival() *rig {
	rival := newRig(r)
	rival.namespace, rival.options.Cache = r.namespace, r.options.Cache
	rival.options.LeaderElection, rival.options.LeaderElectionReleaseOnCancel = true, true
	rival.options.LeaderElectionID, rival.options.LeaderElectionNamespace = "test", r.namespace
	rival.options.LeaseDuration, rival.options.RenewDeadline, rival.options.RetryPeriod = new(time.Minute), new(40*time.Second), new(200*time.Millisecond)
	rival.options.Controller.EnableWarmup = new(true)
	return rival.build()
}

func TestNewLeaderSeesTheChildrenThatItsLaggingInformerLacks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, second := r.rival(), r.rival()
	first.startWidgets(nil)
	<-first.mgr.Elected()

	further, err := controllerruntime.NewCluster(second.config(), func(o *cluster.Options) { o.Cache = r.options.Cache })
	r.ok(err)
	_, err = further.GetCache().GetInformer(r.ctx, &corev1.ConfigMap{})
	r.ok(err)
	r.ok(second.mgr.Add(further))
	r.ok(second.mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		list := &corev1.ConfigMapList{}
		if err := further.GetClient().List(ctx, list); len(list.Items) != 3 {
			t.Errorf("an added cluster has %d children: %v", len(list.Items), err)
		}
		return nil
	})))
	c := second.startWidgets(nil)
	further.GetCache().WaitForCacheSync(r.ctx)
	second.network.hold("configmaps")

	widget := r.addWidget(r.namespace, "a", 3)
	r.awaitReady(widget)
	if got := second.count(second.c); got != 0 {
		t.Fatalf("the standby does not lag: it has %d children", got)
	}
	first.stop()
	<-second.mgr.Elected()
	r.await("a reconcile", func() bool { return c.reconciles.Load() > 0 })
	r.awaitReady(r.addWidget(r.namespace, "b", 1)) // The one worker has finished the first.
	if got := len(r.children(widget)); got != 3 {
		t.Errorf("got %d children, want 3", got)
	}
}
