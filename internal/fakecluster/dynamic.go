package fakecluster

import (
	"context"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

// Dynamic returns the client's way to snapshots, their contents and their classes. Any other resource is not found, as
// if its CRD were missing. An [Interceptor] sees the objects as this package's types.
func (cl *Client) Dynamic() dynamic.Interface { return dynamicClient{cl} }

// dynamicClient embeds the client for IsWatchListSemanticsUnSupported.
type dynamicClient struct{ *Client }

func (d dynamicClient) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return dynamicResource{client: d.Client, resource: resource}
}

type dynamicResource struct {
	// This is nil. It lets the package compile with a client-go that has more methods, which nothing here calls.
	dynamic.ResourceInterface

	client    *Client
	resource  schema.GroupVersionResource
	namespace string
}

func (r dynamicResource) Namespace(namespace string) dynamic.ResourceInterface {
	r.namespace = namespace
	return r
}

func (r dynamicResource) table() (*table, error) {
	c := r.client.cluster
	for _, t := range []*table{c.snapshots, c.contents, c.snapshotClasses} {
		if t.resource == r.resource {
			return t, nil
		}
	}
	return nil, apierrors.NewNotFound(r.resource.GroupResource(), "")
}

// Unstructured converts a snapshot, a content or a class for a dynamic client.
func Unstructured(obj Object) *unstructured.Unstructured {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // These types always convert.
	converted := &unstructured.Unstructured{Object: fields}
	converted.SetGroupVersionKind(SnapshotAPI.WithKind(obj.(custom).customKind()))
	return converted
}

func (r dynamicResource) do(ctx context.Context, req Request, body *unstructured.Unstructured, subresources []string) (*unstructured.Unstructured, error) {
	t, err := r.table()
	if err != nil {
		return nil, err
	}
	if req.Namespace, req.Subresource = r.namespace, path.Join(subresources...); body != nil {
		req.Object = emptyLike(t.empty)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(body.Object, req.Object); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	}
	answer, err := r.client.do(ctx, t, req)
	if answer == nil {
		return nil, err
	}
	return Unstructured(answer), nil
}

func (r dynamicResource) Get(ctx context.Context, name string, _ metav1.GetOptions, subresources ...string) (*unstructured.Unstructured, error) {
	return r.do(ctx, Request{Verb: "get", Name: name}, nil, subresources)
}

func (r dynamicResource) Create(ctx context.Context, obj *unstructured.Unstructured, opts metav1.CreateOptions, subresources ...string) (*unstructured.Unstructured, error) {
	return r.do(ctx, Request{Verb: "create", DryRun: len(opts.DryRun) > 0}, obj, subresources)
}

func (r dynamicResource) Update(ctx context.Context, obj *unstructured.Unstructured, opts metav1.UpdateOptions, subresources ...string) (*unstructured.Unstructured, error) {
	return r.do(ctx, Request{Verb: "update", DryRun: len(opts.DryRun) > 0}, obj, subresources)
}

func (r dynamicResource) UpdateStatus(ctx context.Context, obj *unstructured.Unstructured, opts metav1.UpdateOptions) (*unstructured.Unstructured, error) {
	return r.Update(ctx, obj, opts, "status")
}

func (r dynamicResource) Patch(
	ctx context.Context, name string, patchType types.PatchType, patch []byte, opts metav1.PatchOptions, subresources ...string,
) (*unstructured.Unstructured, error) {
	return r.do(ctx, Request{Verb: "patch", Name: name, PatchType: patchType, Patch: patch, DryRun: len(opts.DryRun) > 0}, nil, subresources)
}

func (r dynamicResource) Delete(ctx context.Context, name string, opts metav1.DeleteOptions, subresources ...string) error {
	_, err := r.do(ctx, Request{Verb: "delete", Name: name, DeleteOptions: opts, DryRun: len(opts.DryRun) > 0}, nil, subresources)
	return err
}

func (r dynamicResource) DeleteCollection(ctx context.Context, opts metav1.DeleteOptions, which metav1.ListOptions) error {
	_, err := r.do(ctx, Request{Verb: "deletecollection", DeleteOptions: opts, ListOptions: which, DryRun: len(opts.DryRun) > 0}, nil, nil)
	return err
}

func (r dynamicResource) Apply(context.Context, string, *unstructured.Unstructured, metav1.ApplyOptions, ...string) (*unstructured.Unstructured, error) {
	return nil, apierrors.NewMethodNotSupported(r.resource.GroupResource(), "apply")
}

func (r dynamicResource) ApplyStatus(ctx context.Context, name string, obj *unstructured.Unstructured, opts metav1.ApplyOptions) (*unstructured.Unstructured, error) {
	return r.Apply(ctx, name, obj, opts, "status")
}

func (r dynamicResource) List(ctx context.Context, opts metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	t, err := r.table()
	if err != nil {
		return nil, err
	}
	var found metav1.List
	if err := r.client.list(ctx, t, r.namespace, opts, &found); err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetResourceVersion(found.ResourceVersion)
	list.SetContinue(found.Continue)
	for _, item := range found.Items {
		list.Items = append(list.Items, *Unstructured(item.Object.(Object)))
	}
	return list, nil
}

func (r dynamicResource) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	t, err := r.table()
	if err != nil {
		return nil, err
	}
	return r.client.watch(ctx, t, r.namespace, opts)
}
