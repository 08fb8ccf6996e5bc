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
)

var (
	snapshotResource = schema.GroupVersionResource{Group: plan.SnapshotGroup, Version: "v1", Resource: "volumesnapshots"}
	contentResource  = schema.GroupVersionResource{Group: plan.SnapshotGroup, Version: "v1", Resource: "volumesnapshotcontents"}
)

type pointerTo[O volumeSnapshot | content] interface {
	*O
	cluster.Object
}

// typed is a dynamic client that takes and returns our own types.
type typed[O volumeSnapshot | content, T pointerTo[O]] struct{ client dynamic.ResourceInterface }

func (typed[O, T]) decode(answer *unstructured.Unstructured, err error) (T, error) {
	if err != nil {
		return nil, err
	}
	if answer.GetKind() == "VolumeGroupSnapshotContent" {
		unstructured.RemoveNestedField(answer.Object, "status", "creationTime") // A text there, and a number here.
	}
	obj := T(new(O))
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(answer.Object, obj)
	obj.SetManagedFields(nil)
	return obj, err
}

func (t typed[O, T]) Get(ctx context.Context, name string, o metav1.GetOptions) (T, error) {
	return t.decode(t.client.Get(ctx, name, o))
}

func (t typed[O, T]) Create(ctx context.Context, obj T, o metav1.CreateOptions) (T, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, err
	}
	return t.decode(t.client.Create(ctx, &unstructured.Unstructured{Object: fields}, o))
}

func (t typed[O, T]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, o metav1.PatchOptions,
	subresources ...string) (T, error) {
	return t.decode(t.client.Patch(ctx, name, pt, data, o, subresources...))
}

func (t typed[O, T]) Delete(ctx context.Context, name string, o metav1.DeleteOptions) error {
	return t.client.Delete(ctx, name, o)
}

// kind is one of the snapshot resources in one cluster.
type kind[O volumeSnapshot | content, T pointerTo[O]] struct {
	*cluster.Private[T]
	in    *cluster.Cluster
	scope dynamic.ResourceInterface
}

type (
	snapshotKind = kind[volumeSnapshot, *volumeSnapshot]
	contentKind  = kind[content, *content]
)

func open[O volumeSnapshot | content, T pointerTo[O]](in *cluster.Cluster, client dynamic.Interface, what schema.GroupVersionResource,
	namespace string) (kind[O, T], error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, what, namespace, 0, cache.Indexers{}, nil).Informer()
	if err := informer.SetTransform(func(obj any) (any, error) {
		if raw, isRaw := obj.(*unstructured.Unstructured); isRaw {
			return typed[O, T]{}.decode(raw, nil)
		}
		return obj, nil
	}); err != nil {
		return kind[O, T]{}, err
	}
	private, err := cluster.NewPrivate(in, informer, func(namespace string) cluster.Client[T] {
		return typed[O, T]{client.Resource(what).Namespace(namespace)}
	})
	return kind[O, T]{private, in, client.Resource(what).Namespace(namespace)}, err
}

// listLive asks the API server. A cluster without the CRD has none.
func (k kind[O, T]) listLive(ctx context.Context) (all []T, _ error) {
	found, err := cluster.List[*unstructured.Unstructured](ctx, k.in, metav1.ListOptions{}, k.scope.List)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	for _, raw := range found {
		obj, err := typed[O, T]{}.decode(raw, nil)
		if err != nil {
			return nil, err
		}
		all = append(all, obj)
	}
	return all, nil
}
