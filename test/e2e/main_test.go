// Package e2e tests the syncer between real control planes, under the RBAC manifests in deploy/.
package e2e

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/test/harness"
)

// site is a control plane, and the syncer's credentials for it.
type site struct {
	*harness.Cluster
	syncer     *rest.Config
	kubeconfig string
	disks      *harness.Provisioner
}

// The tests share three clusters, each test with a namespace, classes, nodes and an owner of its own. The third cluster
// plays a second lower cluster, and a second, empty or restored upper one.
var upper, lower, third *site

const lowerNode, lowerZone = "real-node", "north"

func TestMain(m *testing.M) {
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	harness.Main(m, func(ctx context.Context) (func(), error) {
		upper, lower, third = &site{}, &site{}, &site{}
		var errs [3]error
		var all sync.WaitGroup
		all.Go(func() {
			errs[0] = upper.start(ctx, harness.Options{Assets: harness.UpperAssets()}, "upper", "upper-leader-election", "upper-projection")
		})
		all.Go(func() { errs[1] = lower.start(ctx, harness.Options{Assets: harness.LowerAssets()}, "lower") })
		all.Go(func() {
			errs[2] = third.start(ctx, harness.Options{Assets: harness.LowerAssets(), NoScheduler: true}, "upper", "lower", "lower-projection")
		})
		all.Wait()
		stop := func() { upper.Stop(); lower.Stop(); third.Stop() }
		if err := errors.Join(errs[:]...); err != nil {
			return stop, err
		}
		disks, err := harness.StartProvisioners(ctx, lower.Cluster, third.Cluster)
		if err != nil {
			return stop, err
		}
		lower.disks, third.disks = disks[0], disks[1]
		return stop, lower.AddNode(ctx, lowerNode, inZone(lowerZone))
	})
}

func (s *site) start(ctx context.Context, options harness.Options, manifests ...string) (err error) {
	options.ControllerManagerArgs = []string{"--pvclaimbinder-sync-period=5s"}
	if s.Cluster, err = harness.Start(ctx, options); err != nil {
		return err
	}
	s.syncer, s.kubeconfig, err = s.Deploy(ctx, manifests...)
	return err
}
