package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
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

// irregularFields are the selectable fields that are not simply the path of a string, by resource and name.
var irregularFields = map[string]struct{ path, unset string }{
	"events source":                          {path: "source.component"},
	"jobs.batch status.successful":           {path: "status.succeeded", unset: "0"},
	"nodes spec.unschedulable":               {unset: "false"},
	"pods spec.hostNetwork":                  {unset: "false"},
	"replicasets.apps status.replicas":       {unset: "0"},
	"replicationcontrollers status.replicas": {unset: "0"},
}

// selects reports whether the server would send obj to the informer, given that its namespace is covered.
func (s scope) selects(obj *unstructured.Unstructured) bool {
	values := fields.Set{}
	for _, requirement := range s.fields.Requirements() {
		field := irregularFields[s.resource.GroupResource().String()+" "+requirement.Field]
		values[requirement.Field] = field.unset
		if value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, strings.Split(cmp.Or(field.path, requirement.Field), ".")...); value != nil {
			values[requirement.Field] = fmt.Sprint(value)
		}
	}
	return s.fields.Matches(values) && s.labels.Matches(labels.Set(obj.GetLabels()))
}

type probeKey struct{}

// scopeOf has source prepare a list, which a probeTransport reads and does not send. controller-runtime does not tell
// NewInformer the scope, and working it out from cache.Options would repeat four levels of defaults.
func scopeOf(source toolscache.ListerWithContext, prefix string) (scope, error) {
	var list url.URL
	_, _ = source.ListWithContext(context.WithValue(context.Background(), probeKey{}, &list), metav1.ListOptions{Limit: 1})
	t, ok := parseTarget(list.Path, prefix)
	if !ok {
		return scope{}, errors.New("its requests bypass the adapter: have NewCache use the HTTPClient of the options that it is given")
	}
	byLabel, labelErr := labels.Parse(list.Query().Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(list.Query().Get("fieldSelector"))
	return scope{resource: t.resource, namespace: t.key.Namespace, labels: byLabel, fields: byField}, errors.Join(labelErr, fieldErr)
}

// A probeTransport passes on every request but those of scopeOf.
type probeTransport struct{ next http.RoundTripper }

func (t probeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	list, isProbe := req.Context().Value(probeKey{}).(*url.URL)
	if !isProbe {
		return t.next.RoundTrip(req)
	}
	*list = *req.URL
	return answer{code: http.StatusNoContent}.response(req) // An error would show in client-go's metrics.
}

// WrappedRoundTripper lets client-go reach the real transport, to close its idle connections.
func (t probeTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
