package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
)

// A scope is what an informer lists and watches.
type scope struct {
	resource  schema.GroupVersionResource
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

func (s scope) hasSelector() bool { return !s.labels.Empty() || !s.fields.Empty() }

// canBeLeft reports whether a change can take an object out of the scope. Its name and namespace cannot change.
func (s scope) canBeLeft() bool {
	return !s.labels.Empty() || slices.ContainsFunc(s.fields.Requirements(), func(r fields.Requirement) bool {
		return r.Field != metav1.ObjectNameField && r.Field != "metadata.namespace"
	})
}

// selects reports whether the server would send obj to the informer, given that its namespace is covered. That is known
// only if each field in the selector is the path of a plain value in obj: the server has its own rules for the rest.
func (s scope) selects(obj *unstructured.Unstructured) (selected, known bool) {
	values := fields.Set{}
	for _, requirement := range s.fields.Requirements() {
		switch value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, strings.Split(requirement.Field, ".")...); value.(type) {
		case string, bool, int64:
			values[requirement.Field] = fmt.Sprint(value)
		default:
			return false, false
		}
	}
	return s.fields.Matches(values) && s.labels.Matches(labels.Set(obj.GetLabels())), true
}

// scopeOf has source prepare a list, which the transport reads and does not send. controller-runtime does not tell
// NewInformer the scope, and working it out from cache.Options would repeat four levels of defaults.
func scopeOf(views *registry, source toolscache.ListerWithContext) (scope, error) {
	list := views.probe(func(ctx context.Context) { _, _ = source.ListWithContext(ctx, metav1.ListOptions{Limit: 1}) })
	if list == nil {
		return scope{}, errors.New("its requests bypass the adapter: have NewCache use the config or the HTTPClient that it is given")
	}
	t, _ := parseTarget(list.Path, views.prefix)
	byLabel, labelErr := labels.Parse(list.Query().Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(list.Query().Get("fieldSelector"))
	return scope{resource: t.resource, namespace: t.key.Namespace, labels: byLabel, fields: byField}, errors.Join(labelErr, fieldErr)
}
