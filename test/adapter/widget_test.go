package adapter

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tandem/tandem/adapters/controllerruntime"
)

var widgetKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}

// A Widget wants a number of ConfigMaps. It is served as v2 too, and has the subresources status and scale.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   Count `json:"spec"`
	Status Count `json:"status"`
}

type Count struct {
	Replicas int `json:"replicas"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Widget `json:"items"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	return &Widget{TypeMeta: w.TypeMeta, ObjectMeta: *w.DeepCopy(), Spec: w.Spec, Status: w.Status}
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	items := slices.Clone(l.Items)
	for i := range items {
		items[i].ObjectMeta = *items[i].DeepCopy()
	}
	return &WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: items}
}

func widgetCRD() *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets." + widgetKind.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: widgetKind.Group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: widgetKind.Kind},
		},
	}
	for _, version := range []string{"v1", "v2"} {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version, Served: true, Storage: version == "v1",
			Schema: &apiextensionsv1.CustomResourceValidation{
				OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
			},
			Subresources: &apiextensionsv1.CustomResourceSubresources{
				Status: &apiextensionsv1.CustomResourceSubresourceStatus{},
				Scale:  &apiextensionsv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.replicas", StatusReplicasPath: ".status.replicas"},
			},
		})
	}
	return crd
}

// A widgetController is written as for the stock client. It counts a widget's children, makes those that are missing
// under generated names, and puts the number in the status.
type widgetController struct {
	client.Client
	reconciles atomic.Int64
	// readyAt has the time of each widget's first status, by UID.
	readyAt sync.Map
}

func (c *widgetController) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	c.reconciles.Add(1)
	widget, children := &Widget{}, &corev1.ConfigMapList{}
	if err := c.Get(ctx, req.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	family := map[string]string{"widget": widget.Name}
	if err := c.List(ctx, children, client.InNamespace(widget.Namespace), client.MatchingLabels(family)); err != nil {
		return reconcile.Result{}, err
	}
	for range widget.Spec.Replicas - len(children.Items) {
		if err := c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: widget.Namespace, GenerateName: widget.Name + "-", Labels: family,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(widget, widgetKind)},
		}}); err != nil {
			return reconcile.Result{}, err
		}
	}
	if widget.Status == widget.Spec {
		return reconcile.Result{}, nil
	}
	patch := client.MergeFrom(widget.DeepCopyObject().(*Widget))
	widget.Status = widget.Spec
	err := c.Status().Patch(ctx, widget, patch)
	if err == nil {
		c.readyAt.LoadOrStore(widget.UID, time.Now())
	}
	return reconcile.Result{}, err
}

// startWidgets starts the manager with a widgetController. own may be nil.
func (r *rig) startWidgets(own *controllerruntime.OwnWrites) *widgetController {
	r.Helper()
	c := &widgetController{Client: r.c}
	b := builder.ControllerManagedBy(r.mgr).For(&Widget{}).Owns(&corev1.ConfigMap{})
	if own == nil {
		r.ok(b.Complete(c))
	} else {
		r.ok(b.WithEventFilter(own.Skip()).Complete(own.Track(c)))
	}
	r.start(&Widget{}, &corev1.ConfigMap{})
	return c
}

func (r *rig) addWidget(namespace, name string, replicas int) *Widget {
	r.Helper()
	widget := &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: Count{replicas}}
	r.ok(stranger.Create(r.ctx, widget))
	return widget
}

func (r *rig) awaitReady(widget *Widget) {
	r.Helper()
	r.await("the status of "+widget.Name, func() bool { return r.has(stranger, widget) && widget.Status == widget.Spec })
}

func (r *rig) children(widget *Widget) []corev1.ConfigMap {
	r.Helper()
	list := &corev1.ConfigMapList{}
	r.ok(stranger.List(r.ctx, list, client.InNamespace(widget.Namespace), client.MatchingLabels{"widget": widget.Name}))
	return list.Items
}
