package main

import (
	"context"
	"errors"
	"path/filepath"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

const (
	lowerNode  = "worker"
	lowerClass = "disks"
	lowerRoom  = 100 << 30
)

type cluster struct {
	*harness.Cluster
	providerKubeconfig string
}

// start starts a control plane with the syncer's and the provider's manifests for a side, which is upper or lower.
func (c *cluster) start(ctx context.Context, root, side string) (err error) {
	if c.Cluster, err = harness.Start(ctx, harness.Options{}); err != nil {
		return err
	}
	syncer := filepath.Join(root, "deploy", side)
	provider := filepath.Join(root, "examples/provider/deploy", side)
	if err := c.Apply(ctx, syncer+".yaml", syncer+"-capacity.yaml", syncer+"-placeholder.yaml", provider+".yaml"); err != nil {
		return err
	}
	_, c.providerKubeconfig, err = c.ServiceAccount(ctx, "tandem", "syncer")
	return err
}

// startLower adds a node, and a storage system that reports its capacity.
func (c *cluster) startLower(ctx context.Context, root string) error {
	if err := c.start(ctx, root, "lower"); err != nil {
		return err
	}
	storage, err := c.StartStorage(ctx, harness.StorageOptions{Capacity: true})
	if err != nil {
		return err
	}
	storage.SetCapacity(lowerClass, lowerRoom)
	if _, err := c.StartKubelet(ctx, lowerNode); err != nil {
		return err
	}
	_, err = c.Client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: lowerClass}, Provisioner: harness.Driver, Parameters: map[string]string{harness.ParamPool: lowerClass},
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	return errors.Join(err, c.AddNode(ctx, lowerNode, nil))
}
