package main

import (
	"context"
	"errors"
	"path/filepath"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

const (
	lowerNode  = "worker"
	lowerClass = "disks"
	lowerRoom  = 100 << 30
	// exampleImage is what the example manifests name.
	exampleImage = "docker.io/library/busybox:1.37"
)

type cluster struct {
	*harness.Cluster
	providerKubeconfig string
}

// start starts a control plane with the syncer's and the provider's manifests for a side, which is upper or lower.
func (c *cluster) start(ctx context.Context, root, side string) (err error) {
	if c.Cluster, err = harness.Start(ctx, harness.Options{Workloads: true}); err != nil {
		return err
	}
	own := filepath.Join(root, "deploy", side)
	provider := filepath.Join(root, "examples/provider/deploy", side)
	if err := c.Apply(ctx, own+".yaml", own+"-capacity.yaml", own+"-snapshots.yaml", provider+".yaml"); err != nil {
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
	node, err := c.addNode(ctx)
	if err != nil {
		return err
	}
	storage, err := c.StartStorage(ctx, harness.StorageOptions{Capacity: true, Snapshots: true, Node: node})
	if err != nil {
		return err
	}
	storage.SetCapacity(lowerClass, lowerRoom)
	_, err = c.Client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: lowerClass}, Provisioner: harness.Driver, Parameters: map[string]string{harness.ParamPool: lowerClass},
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	return errors.Join(err, c.addSnapshotClass(ctx, lowerClass, harness.Driver))
}

// addNode returns a real node. On a machine that cannot run one it adds a stand-in, and returns nil.
func (c *cluster) addNode(ctx context.Context) (*harness.Node, error) {
	if harness.CheckNode() != nil {
		_, err := c.StartKubelet(ctx, lowerNode)
		return nil, errors.Join(err, c.AddNode(ctx, lowerNode, nil))
	}
	node, err := c.StartNode(ctx, lowerNode)
	if err != nil {
		return nil, err
	}
	return node, node.AddImage(ctx, harness.Image{Name: exampleImage})
}

func (c *cluster) startUpper(ctx context.Context, root string) error {
	if err := c.start(ctx, root, "upper"); err != nil {
		return err
	}
	if err := c.StartSnapshotController(ctx); err != nil {
		return err
	}
	return c.addSnapshotClass(ctx, "tandem", syncer.StandInDriver)
}

func (c *cluster) addSnapshotClass(ctx context.Context, name, driver string) error {
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	var class unstructured.Unstructured
	class.SetGroupVersionKind(harness.SnapshotAPI.WithKind("VolumeSnapshotClass"))
	class.SetName(name)
	class.Object["driver"], class.Object["deletionPolicy"] = driver, "Delete"
	_, err = client.Resource(harness.SnapshotAPI.WithResource("volumesnapshotclasses")).Create(ctx, &class, metav1.CreateOptions{})
	return err
}
