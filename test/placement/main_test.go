// Package placement tests that each pod goes where its disks can be made: between an upper control plane and two lower
// ones, with stock schedulers and CSI programs, and under the RBAC manifests in deploy/.
package placement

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
	name   string
	syncer *rest.Config
	disks  *harness.Provisioner
}

// The tests share three clusters, each test with a namespace, classes, virtual nodes and owners of its own. The driver
// of the tracked lower cluster reports its capacity, and that of the untracked one does not.
var upper, tracked, untracked = &site{name: "upper"}, &site{name: "tracked"}, &site{name: "untracked"}

// lowerNodes are the nodes of each lower cluster. Only the second has the label gpu=true.
var lowerNodes = [2]string{"plain", "gpu"}

const capacityNamespace = "tandem"

func TestMain(m *testing.M) {
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	harness.Main(m, func(ctx context.Context) (func(), error) {
		var errs [3]error
		var all sync.WaitGroup
		all.Go(func() {
			errs[0] = upper.start(ctx, harness.UpperAssets(), "upper", "upper-capacity", "upper-capacity-on")
		})
		all.Go(func() { errs[1] = tracked.startLower(ctx, harness.StorageOptions{Capacity: true}) })
		all.Go(func() { errs[2] = untracked.startLower(ctx, harness.StorageOptions{}) })
		all.Wait()
		return func() { upper.Stop(); tracked.Stop(); untracked.Stop() }, errors.Join(errs[:]...)
	})
}

func (s *site) start(ctx context.Context, assets string, manifests ...string) (err error) {
	if s.Cluster, err = harness.Start(ctx, harness.Options{Assets: assets}); err != nil {
		return err
	}
	s.syncer, _, err = s.Deploy(ctx, manifests...)
	return err
}

func (s *site) startLower(ctx context.Context, options harness.StorageOptions) (err error) {
	if err := s.start(ctx, harness.LowerAssets(), "lower", "lower-capacity"); err != nil {
		return err
	}
	if s.disks, err = s.StartStorage(ctx, options); err != nil {
		return err
	}
	return errors.Join(s.AddNode(ctx, lowerNodes[0], nil), s.AddNode(ctx, lowerNodes[1], map[string]string{"gpu": "true"}))
}
