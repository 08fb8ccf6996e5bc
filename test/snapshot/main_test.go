// Package snapshot tests the syncer's snapshots between real control planes, with the stock CSI programs, under the RBAC
// manifests in deploy/.
package snapshot

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/test/harness"
)

// site is a control plane, and the syncer's credentials for it.
type site struct {
	*harness.Cluster
	dynamic    dynamic.Interface
	syncer     *rest.Config
	kubeconfig string
	storage    *harness.Provisioner
}

// The tests share three clusters, each test with a namespace, classes, nodes and an owner of its own. The third cluster
// plays a second lower cluster, a second upper one, and the middle of a chain.
var upper, lower, third = &site{}, &site{}, &site{}

// lowerNode is in each cluster that has storage. The tests play the lower scheduler.
const lowerNode = "real-node"

var bothRoles = []string{"upper", "upper-snapshots", "lower", "lower-snapshots"}

func TestMain(m *testing.M) {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	harness.Main(m, func(ctx context.Context) (func(), error) {
		var errs [3]error
		var all sync.WaitGroup
		below, storage := harness.Options{Assets: harness.LowerAssets(), NoScheduler: true}, &harness.StorageOptions{Snapshots: true}
		all.Go(func() {
			if errs[0] = upper.start(ctx, harness.Options{Assets: harness.UpperAssets()}, nil, "upper", "upper-snapshots"); errs[0] == nil {
				errs[0] = upper.StartSnapshotController(ctx)
			}
		})
		all.Go(func() { errs[1] = lower.start(ctx, below, storage, "lower", "lower-snapshots") })
		all.Go(func() { errs[2] = third.start(ctx, below, storage, bothRoles...) })
		all.Wait()
		return func() { upper.Stop(); lower.Stop(); third.Stop() }, errors.Join(errs[:]...)
	})
}

func (s *site) start(ctx context.Context, options harness.Options, storage *harness.StorageOptions, manifests ...string) (err error) {
	options.ControllerManagerArgs = []string{"--pvclaimbinder-sync-period=5s"}
	if s.Cluster, err = harness.Start(ctx, options); err != nil {
		return err
	}
	if s.dynamic, err = dynamic.NewForConfig(s.Config); err != nil {
		return err
	}
	if s.syncer, s.kubeconfig, err = s.Deploy(ctx, manifests...); err != nil || storage == nil {
		return err
	}
	if s.storage, err = s.StartStorage(ctx, *storage); err != nil {
		return err
	}
	return s.AddNode(ctx, lowerNode, nil)
}
