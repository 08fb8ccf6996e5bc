package snapshot

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

var (
	snapshotResource = schema.GroupVersionResource{Group: plan.SnapshotGroup, Version: "v1", Resource: "volumesnapshots"}
	contentResource  = schema.GroupVersionResource{Group: plan.SnapshotGroup, Version: "v1", Resource: "volumesnapshotcontents"}
)

// typed is a dynamic client that takes and returns our own types.
type typed[T cluster.Object] struct{ client dynamic.ResourceInterface }

func decode[T cluster.Object](answer *unstructured.Unstructured, err error) (obj T, _ error) {
	if err != nil {
		return obj, err
	}
	if answer.GetKind() == "VolumeGroupSnapshotContent" {
		unstructured.RemoveNestedField(answer.Object, "status", "creationTime") // A text there, and a number here.
	}
	unstructured.RemoveNestedField(answer.Object, "metadata", "managedFields")
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(answer.Object, &obj)
	return obj, err
}

func (t typed[T]) Get(ctx context.Context, name string, o metav1.GetOptions) (T, error) {
	return decode[T](t.client.Get(ctx, name, o))
}

func (t typed[T]) Create(ctx context.Context, obj T, o metav1.CreateOptions) (T, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return obj, err
	}
	return decode[T](t.client.Create(ctx, &unstructured.Unstructured{Object: fields}, o))
}

func (t typed[T]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, o metav1.PatchOptions,
	subresources ...string) (T, error) {
	return decode[T](t.client.Patch(ctx, name, pt, data, o, subresources...))
}

func (t typed[T]) Delete(ctx context.Context, name string, o metav1.DeleteOptions) error {
	return t.client.Delete(ctx, name, o)
}

// kind is one of the snapshot resources in one cluster.
type kind[T cluster.Object] struct {
	*cluster.Private[T]
	in    *cluster.Cluster
	scope dynamic.ResourceInterface
}

func open[T cluster.Object](in *cluster.Cluster, client dynamic.Interface, what schema.GroupVersionResource,
	namespace string) (kind[T], error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, what, namespace, 0, cache.Indexers{}, nil).Informer()
	if err := informer.SetTransform(func(obj any) (any, error) {
		if raw, isRaw := obj.(*unstructured.Unstructured); isRaw {
			return decode[T](raw, nil)
		}
		return obj, nil
	}); err != nil {
		return kind[T]{}, err
	}
	private, err := cluster.NewPrivate(in, informer, func(namespace string) cluster.Client[T] {
		return typed[T]{client.Resource(what).Namespace(namespace)}
	})
	return kind[T]{private, in, client.Resource(what).Namespace(namespace)}, err
}

// listLive asks the API server. A cluster without the CRD has none.
func (k kind[T]) listLive(ctx context.Context) ([]T, error) {
	found, err := cluster.List[*unstructured.Unstructured](ctx, k.in, metav1.ListOptions{}, k.scope.List)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	return decodeAll[T](found)
}

// listing is what a dynamic client has listed.
type listing = map[cache.ObjectName]*unstructured.Unstructured

func decodeAll[T cluster.Object](found listing) (all []T, _ error) {
	for _, raw := range record.Sorted(found) {
		obj, err := decode[T](raw, nil)
		if err != nil {
			return nil, err
		}
		all = append(all, obj)
	}
	return all, nil
}
