package inspect

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// objects are those of one kind, by name.
type objects[T metav1.Object] map[cache.ObjectName]T

// named returns an object that has no namespace, or nil.
func (all objects[T]) named(name string) T { return all[cache.ObjectName{Name: name}] }

func (all objects[T]) sorted() []T { return record.Sorted(all) }

func list[T metav1.Object, L runtime.Object](ctx context.Context, options metav1.ListOptions,
	page func(context.Context, metav1.ListOptions) (L, error)) (objects[T], error) {
	all := objects[T]{}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return page(ctx, options)
	}).EachListItem(ctx, options, func(item runtime.Object) error {
		obj := item.(T)
		all[cache.MetaObjectToName(obj)] = obj
		return nil
	})
	return all, err
}

// survey is a listing of one cluster.
type survey struct {
	id      types.UID
	claims  objects[*pvc]
	volumes objects[*pv]
	classes objects[*storagev1.StorageClass]
	// suggested is the names that advice has chosen for new claims.
	suggested map[cache.ObjectName]bool
}

func (s survey) inventory() cluster.Inventory {
	return cluster.Inventory{ID: s.id, Claims: s.claims, Volumes: s.volumes}
}

// readError returns nil for nil.
func readError(side Side, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("inspect: cannot read the %s cluster: %w", side, err)
}

// surveyStorage reads all but the cluster's ID. It lists the claims first: a volume is made before its claim names it.
func surveyStorage(ctx context.Context, side Side, c syncer.Cluster, namespace string) (s survey, err error) {
	if borrow.IsNil(c.Client) {
		return s, fmt.Errorf("inspect: %s.Client is nil", side)
	}
	core := c.Client.CoreV1()
	if s.claims, err = list[*pvc](ctx, metav1.ListOptions{}, core.PersistentVolumeClaims(cmp.Or(namespace, c.Namespace)).List); err != nil {
		return s, readError(side, err)
	}
	if s.volumes, err = list[*pv](ctx, metav1.ListOptions{}, core.PersistentVolumes().List); err != nil {
		return s, readError(side, err)
	}
	s.classes, err = list[*storagev1.StorageClass](ctx, metav1.ListOptions{}, c.Client.StorageV1().StorageClasses().List)
	return s, readError(side, err)
}

// surveyAll lists kube-system, since the syncer's account may not get it.
func surveyAll(ctx context.Context, side Side, c syncer.Cluster, namespace string) (survey, error) {
	s, err := surveyStorage(ctx, side, c, namespace)
	if err != nil {
		return s, err
	}
	found, err := list[*corev1.Namespace](ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + metav1.NamespaceSystem},
		c.Client.CoreV1().Namespaces().List)
	if system := found.named(metav1.NamespaceSystem); system != nil {
		s.id = system.UID
	}
	return s, readError(side, err)
}
