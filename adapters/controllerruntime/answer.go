package controllerruntime

import (
	"cmp"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// noteWrite shows a write in the view if its answer says just what the informer will hold. Otherwise the view is in
// doubt, and its next reader asks the server. before is what the view showed of the object, or nil.
func (v *view) noteWrite(w write, before client.Object) {
	touched := w.touched()
	switch {
	case w.inDoubt(), w.isDeleteAll(): // The latter answers with the objects as they were, and can fail halfway.
		v.overlay.doubt(touched, unknownVersion)
	case !w.succeeded():
	case w.removed() && before != nil && before.GetUID() == w.uid():
		v.overlay.remove(w.key, w.uid())
	case w.mayHaveRemoved():
		v.overlay.doubt(touched, unknownVersion)
	case !v.showAnswer(w, toolscache.ObjectName(touched)):
		v.overlay.doubt(touched, cmp.Or(w.answer().GetResourceVersion(), unknownVersion))
	}
}

func (v *view) showAnswer(w write, key toolscache.ObjectName) (shown bool) {
	selected, known := v.scope.selects(w.answer().Unstructured)
	if !known || !v.isOwnKind(w) {
		return false
	}
	if !selected {
		v.overlay.set(key, w.answer().GetResourceVersion(), nil)
		return true
	}
	obj := v.objectIn(w.answer())
	if obj != nil {
		v.show(obj)
	}
	return obj != nil
}

// isOwnKind reports whether the answer is an object of the view's kind and API version, or the metadata of one.
func (v *view) isOwnKind(w write) bool {
	if w.answer().GroupVersionKind() == metadataKind { // That of a Scale looks the same.
		return w.resource == v.scope.resource && (w.subresource == "" || w.subresource == "status")
	}
	return w.answer().GroupVersionKind() == v.kind
}

var metadataKind = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")

// objectIn returns the object of a document as the informer would receive it, or nil if the document has less than that.
// A reader that updated such a copy would erase the rest.
func (v *view) objectIn(d document) (obj client.Object) {
	typed, _ := d.typed.(client.Object)
	switch {
	case d.GroupVersionKind() == metadataKind && v.form != metadataForm:
	case d.mayHaveLostBytes() && v.form != unstructuredForm:
	case typed == nil:
		obj = v.fromJSON(d.json)
	case v.form == metadataForm:
		obj = meta.AsPartialObjectMetadata(typed).DeepCopy()
	case reflect.TypeOf(typed) == v.objectType: // Not for Unstructured: protobuf drops the fields that the Go type lacks.
		obj = typed.DeepCopyObject().(client.Object)
	}
	if obj != nil && v.form == typedForm {
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	} else if obj != nil {
		obj.GetObjectKind().SetGroupVersionKind(v.kind)
	}
	return obj
}

// fromJSON returns nil if the view's Go type cannot hold data.
func (v *view) fromJSON(data []byte) client.Object {
	obj := reflect.New(v.objectType.Elem()).Interface().(client.Object)
	if json.Unmarshal(data, obj) != nil {
		return nil
	}
	return obj
}
