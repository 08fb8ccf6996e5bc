// Package production follows docs/production.md on real control planes, with kubectl, and the built examples/syncer and
// examples/kubectl-tandem.
package production

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/test/harness"
)

// The tests share two clusters. Those that install into the namespace tandem do not run in parallel.
var (
	upper, lower *harness.Cluster
	disks        *harness.Provisioner
)

const (
	realNode    = "real"
	virtualNode = "virtual"
)

func TestMain(m *testing.M) {
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	harness.Main(m, func(ctx context.Context) (func(), error) {
		var upperErr, lowerErr error
		var both sync.WaitGroup
		both.Go(func() { upperErr = startUpper(ctx) })
		both.Go(func() { lowerErr = startLower(ctx) })
		both.Wait()
		return func() { upper.Stop(); lower.Stop() }, errors.Join(upperErr, lowerErr)
	})
}

func startUpper(ctx context.Context) (err error) {
	upper, err = harness.Start(ctx, harness.Options{
		Assets:                harness.UpperAssets(),
		ControllerManagerArgs: []string{"--controllers=deployment-controller,replicaset-controller", "--pvclaimbinder-sync-period=2s"},
	})
	if err != nil {
		return err
	}
	_, err = upper.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: "tandem", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	return errors.Join(err, upper.StartSnapshotController(ctx),
		upper.AddNode(ctx, realNode, nil), upper.AddNode(ctx, virtualNode, map[string]string{"type": "virtual-kubelet"}))
}

func startLower(ctx context.Context) (err error) {
	lower, err = harness.Start(ctx, harness.Options{Assets: harness.LowerAssets(), NoScheduler: true, ControllerManagerArgs: []string{"--pvclaimbinder-sync-period=2s"}})
	if err == nil {
		disks, err = lower.StartStorage(ctx, harness.StorageOptions{Snapshots: true})
	}
	return err
}
