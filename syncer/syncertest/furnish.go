package syncertest

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

const (
	lowerDriver = "disks.example.com"
	lowerNode   = "lower"
)

func virtualNodes(served syncer.Options) []string {
	if len(served.Nodes) == 0 {
		return []string{"virtual"}
	}
	return served.Nodes
}

func furnishUpper(ctx context.Context, c syncer.Cluster, served syncer.Options, mode storagev1.VolumeBindingMode) error {
	errs := []error{ensure(ctx, c.Client.StorageV1().CSIDrivers().Create, &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: syncer.StandInDriver},
		Spec:       storagev1.CSIDriverSpec{AttachRequired: new(false)},
	})}
	for _, name := range virtualNodes(served) {
		errs = append(errs, addNode(ctx, c, name, served.NodeSelector))
	}
	for name := range served.Classes {
		errs = append(errs, addClass(ctx, c, name, syncer.StandInDriver, mode))
	}
	for name := range served.SnapshotClasses {
		errs = append(errs, addSnapshotClass(ctx, c, name, syncer.StandInDriver))
	}
	if served.Capacity != nil {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: served.Capacity.Namespace}}
		errs = append(errs, ensure(ctx, c.Client.CoreV1().Namespaces().Create, namespace))
	}
	return errors.Join(errs...)
}

func furnishLower(ctx context.Context, c syncer.Cluster, served syncer.Options, mode storagev1.VolumeBindingMode) error {
	errs := []error{addNode(ctx, c, lowerNode, nil)}
	for _, name := range served.Classes {
		errs = append(errs, addClass(ctx, c, name, lowerDriver, mode))
	}
	for _, name := range served.SnapshotClasses {
		errs = append(errs, addSnapshotClass(ctx, c, name, lowerDriver))
	}
	return errors.Join(errs...)
}

func addNode(ctx context.Context, c syncer.Cluster, name string, nodeLabels labels.Set) error {
	return ensure(ctx, c.Client.CoreV1().Nodes().Create, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels.Merge(labels.Set{corev1.LabelHostname: name}, nodeLabels)},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
}

func addClass(ctx context.Context, c syncer.Cluster, name, provisioner string, mode storagev1.VolumeBindingMode) error {
	if name == "" { // It stands for PVCs that have no class.
		return nil
	}
	return ensure(ctx, c.Client.StorageV1().StorageClasses().Create, &storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{Name: name},
		Provisioner:          provisioner,
		VolumeBindingMode:    new(cmp.Or(mode, storagev1.VolumeBindingImmediate)),
		AllowVolumeExpansion: new(true),
	})
}

func addSnapshotClass(ctx context.Context, c syncer.Cluster, name, driver string) error {
	class := &fakecluster.SnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Driver:     driver,
		Policy:     corev1.PersistentVolumeReclaimDelete,
	}
	classes := c.Dynamic.Resource(fakecluster.SnapshotAPI.WithResource(fakecluster.SnapshotClasses))
	_, err := classes.Create(ctx, fakecluster.Unstructured(class), metav1.CreateOptions{})
	return ignoreExists(err)
}

func ensure[T runtime.Object](ctx context.Context, create func(context.Context, T, metav1.CreateOptions) (T, error), obj T) error {
	_, err := create(ctx, obj, metav1.CreateOptions{})
	return ignoreExists(err)
}

// ignoreExists allows several upper classes to share a lower one.
func ignoreExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
