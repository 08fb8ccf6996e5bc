package fakecluster

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
)

func (c *Cluster) patch(w writer, t *table, req Request) (Object, error) {
	key := cache.NewObjectName(req.Namespace, req.Name)
	old := t.entry(key).object()
	if old == nil {
		return nil, t.notFound(key)
	}
	obj, err := applyPatch(t, old, req)
	if err != nil {
		return nil, err
	}
	if keyOf(obj) != key {
		return nil, apierrors.NewBadRequest("a patch cannot change the name or the namespace")
	}
	return c.replace(w, t, req.Subresource, obj, old)
}

func applyPatch(t *table, old Object, req Request) (Object, error) {
	refuse := func(code int, reason string) error {
		return apierrors.NewGenericServerResponse(code, "patch", t.resource.GroupResource(), req.Name, reason, 0, true)
	}
	var malformed error
	switch req.PatchType {
	case types.JSONPatchType:
		malformed = json.Unmarshal(req.Patch, new([]map[string]json.RawMessage))
	case types.MergePatchType, types.StrategicMergePatchType:
		malformed = json.Unmarshal(req.Patch, new(map[string]json.RawMessage))
	default:
		return nil, refuse(http.StatusUnsupportedMediaType, string(req.PatchType)+" is not supported")
	}
	if malformed != nil {
		return nil, apierrors.NewBadRequest(malformed.Error())
	}
	// client-go's fake knows all three kinds of patch, which spares this module
	// a dependency on a JSON patch library.
	action := clienttesting.NewPatchAction(t.resource, req.Namespace, req.Name, req.PatchType, req.Patch)
	_, patched, err := clienttesting.ObjectReaction(oneObject{obj: old})(action)
	if err != nil {
		return nil, refuse(http.StatusUnprocessableEntity, err.Error())
	}
	return overTheWire(patched.(Object))
}

// oneObject is as much of a tracker as a patch needs. It stores nothing.
type oneObject struct {
	clienttesting.ObjectTracker
	obj Object
}

func (o oneObject) Get(schema.GroupVersionResource, string, string, ...metav1.GetOptions) (runtime.Object, error) {
	return o.obj.DeepCopyObject(), nil
}

func (oneObject) Patch(schema.GroupVersionResource, runtime.Object, string, ...metav1.PatchOptions) error {
	return nil
}
