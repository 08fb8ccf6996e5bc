// Package node_test runs real containers: on the harness's node itself, and through examples/provider from an upper cluster.
package node_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

var (
	upper, lower                     *harness.Cluster
	upperKubeconfig, lowerKubeconfig string // The provider's, with only what the manifests allow.
	node                             *harness.Node
	storage                          *harness.Provisioner
)

func TestMain(m *testing.M) {
	harness.Main(m, func(ctx context.Context) (func(), error) {
		if harness.CheckNode() != nil {
			return nil, nil // Each test says why.
		}
		var both sync.WaitGroup
		var upperErr, lowerErr error
		both.Go(func() { upperErr = startUpper(ctx) })
		both.Go(func() { lowerErr = startLower(ctx) })
		both.Wait()
		return func() { upper.Stop(); lower.Stop() }, errors.Join(upperErr, lowerErr)
	})
}

func startCluster(ctx context.Context, assets, side string) (c *harness.Cluster, kubeconfig string, err error) {
	if c, err = harness.Start(ctx, harness.Options{Assets: assets, Workloads: true, NodeProxy: side == "lower"}); err != nil {
		return nil, "", err
	}
	if _, kubeconfig, err = c.Deploy(ctx, side, side+"-snapshots"); err != nil {
		return c, "", err
	}
	return c, kubeconfig, c.Apply(ctx, "../../examples/provider/deploy/"+side+".yaml")
}

func startUpper(ctx context.Context) (err error) {
	if upper, upperKubeconfig, err = startCluster(ctx, harness.UpperAssets(), "upper"); err != nil {
		return err
	}
	return upper.StartSnapshotController(ctx)
}

func startLower(ctx context.Context) (err error) {
	if lower, lowerKubeconfig, err = startCluster(ctx, harness.LowerAssets(), "lower"); err != nil {
		return err
	}
	if node, err = lower.StartNode(ctx, "worker"); err != nil {
		return err
	}
	if storage, err = lower.StartStorage(ctx, harness.StorageOptions{Node: node, Snapshots: true}); err != nil {
		return err
	}
	_, err = lower.Client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "disks"}, Provisioner: harness.Driver,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need is for calls that fail only if the test itself is broken: need(call())(t).
func need[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func equal[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %#v, want %#v", got, want)
	}
	return nil
}
