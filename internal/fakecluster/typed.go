package fakecluster

import (
	"context"
	"path"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	storageclient "k8s.io/client-go/kubernetes/typed/storage/v1"
)

// typed has the common methods of a typed client, for objects O and lists L.
// It stands in front of client-go's fake because the fake drops the context.
type typed[O, L any] struct {
	client    *Client
	table     *table
	namespace string
}

func (t typed[O, L]) do(ctx context.Context, req Request) (*O, error) {
	req.Namespace = t.namespace
	answer, err := t.client.do(ctx, t.table, req)
	if answer == nil {
		return new(O), err
	}
	return any(answer).(*O), nil
}

func (t typed[O, L]) Get(ctx context.Context, name string, _ metav1.GetOptions) (*O, error) {
	return t.do(ctx, Request{Verb: "get", Name: name})
}

func (t typed[O, L]) List(ctx context.Context, opts metav1.ListOptions) (*L, error) {
	list := new(L)
	if err := t.client.list(ctx, t.table, t.namespace, opts, any(list).(runtime.Object)); err != nil {
		return new(L), err
	}
	return list, nil
}

func (t typed[O, L]) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	return t.client.watch(ctx, t.table, t.namespace, opts)
}

func (t typed[O, L]) Create(ctx context.Context, obj *O, opts metav1.CreateOptions) (*O, error) {
	return t.do(ctx, Request{Verb: "create", Object: any(obj).(Object), DryRun: len(opts.DryRun) > 0})
}

func (t typed[O, L]) Update(ctx context.Context, obj *O, opts metav1.UpdateOptions) (*O, error) {
	return t.do(ctx, Request{Verb: "update", Object: any(obj).(Object), DryRun: len(opts.DryRun) > 0})
}

func (t typed[O, L]) UpdateStatus(ctx context.Context, obj *O, opts metav1.UpdateOptions) (*O, error) {
	return t.do(ctx, Request{Verb: "update", Subresource: "status", Object: any(obj).(Object), DryRun: len(opts.DryRun) > 0})
}

func (t typed[O, L]) Patch(
	ctx context.Context, name string, patchType types.PatchType, patch []byte, opts metav1.PatchOptions, subresources ...string,
) (*O, error) {
	return t.do(ctx, Request{
		Verb: "patch", Subresource: path.Join(subresources...), Name: name,
		PatchType: patchType, Patch: patch, DryRun: len(opts.DryRun) > 0,
	})
}

func (t typed[O, L]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	_, err := t.do(ctx, Request{Verb: "delete", Name: name, DeleteOptions: opts, DryRun: len(opts.DryRun) > 0})
	return err
}

// CoreV1 implements kubernetes.Interface.
func (cl *Client) CoreV1() coreclient.CoreV1Interface { return coreGroup{cl.Interface.CoreV1(), cl} }

// StorageV1 implements kubernetes.Interface.
func (cl *Client) StorageV1() storageclient.StorageV1Interface {
	return storageGroup{cl.Interface.StorageV1(), cl}
}

type coreGroup struct {
	coreclient.CoreV1Interface
	client *Client
}

type storageGroup struct {
	storageclient.StorageV1Interface
	client *Client
}

// Each method below embeds the fake one level deeper than typed, so that typed
// wins where both have a method.

func (g coreGroup) PersistentVolumeClaims(namespace string) coreclient.PersistentVolumeClaimInterface {
	type own = typed[corev1.PersistentVolumeClaim, corev1.PersistentVolumeClaimList]
	type fake struct {
		coreclient.PersistentVolumeClaimInterface
	}
	return struct {
		own
		fake
	}{own{g.client, g.client.cluster.claims, namespace}, fake{g.CoreV1Interface.PersistentVolumeClaims(namespace)}}
}

func (g coreGroup) PersistentVolumes() coreclient.PersistentVolumeInterface {
	type own = typed[corev1.PersistentVolume, corev1.PersistentVolumeList]
	type fake struct {
		coreclient.PersistentVolumeInterface
	}
	return struct {
		own
		fake
	}{own{g.client, g.client.cluster.volumes, ""}, fake{g.CoreV1Interface.PersistentVolumes()}}
}

func (g coreGroup) Namespaces() coreclient.NamespaceInterface {
	type own = typed[corev1.Namespace, corev1.NamespaceList]
	type fake struct{ coreclient.NamespaceInterface }
	return struct {
		own
		fake
	}{own{g.client, g.client.cluster.namespaces, ""}, fake{g.CoreV1Interface.Namespaces()}}
}

func (g coreGroup) Pods(namespace string) coreclient.PodInterface {
	type own = typed[corev1.Pod, corev1.PodList]
	type fake struct{ coreclient.PodInterface }
	return struct {
		own
		fake
	}{own{g.client, g.client.cluster.pods, namespace}, fake{g.CoreV1Interface.Pods(namespace)}}
}

func (g coreGroup) Nodes() coreclient.NodeInterface {
	type own = typed[corev1.Node, corev1.NodeList]
	type fake struct{ coreclient.NodeInterface }
	return struct {
		own
		fake
	}{own{g.client, g.client.cluster.nodes, ""}, fake{g.CoreV1Interface.Nodes()}}
}

func (g coreGroup) Events(namespace string) coreclient.EventInterface {
	type own = typed[corev1.Event, corev1.EventList]
	type fake struct{ coreclient.EventInterface }
	return struct {
		own
		fake
	}{own{g.client, g.client.cluster.events, namespace}, fake{g.CoreV1Interface.Events(namespace)}}
}

func (g storageGroup) StorageClasses() storageclient.StorageClassInterface {
	type own = typed[storagev1.StorageClass, storagev1.StorageClassList]
	type fake struct {
		storageclient.StorageClassInterface
	}
	return struct {
		own
		fake
	}{own{g.client, g.client.cluster.classes, ""}, fake{g.StorageV1Interface.StorageClasses()}}
}
