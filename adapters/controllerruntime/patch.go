package controllerruntime

import (
	"errors"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// explains reports whether a patch without a version precondition accounts for all that differs between base and its
// answer.
//
// The versions cannot tell. If a stranger wrote just before and the patch then changed nothing, the answer has the
// stranger's version. And after a relist, one event shows the stranger's change and ours together.
func (v *view) explains(w write, base client.Object, a answer) bool {
	// Metadata cannot rule out a change elsewhere in the object. For that reason the answer is not transformed either.
	if v.metadataOnly() || a.object.GroupVersionKind() != v.kind {
		return false
	}
	expected, err := json.Marshal(base)
	isApply := types.PatchType(w.contentType) == types.ApplyYAMLPatchType
	if err == nil && !isApply {
		expected, err = patchLocally(w, expected, base)
	}
	if err != nil {
		return false
	}
	want, wantErr := v.content(expected)
	got, gotErr := v.content(a.body)
	if wantErr != nil || gotErr != nil {
		return false
	}
	return reflect.DeepEqual(want, got) || isApply && changedOnlyTo(w.content.Object, want, got)
}

// content returns an object's fields in the view's own spelling, without those that the server keeps for itself.
func (v *view) content(data []byte) (map[string]any, error) {
	obj, err := v.decode(data)
	if err != nil {
		return nil, err
	}
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	obj.SetManagedFields(nil)
	return runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
}

func patchLocally(w write, original []byte, base client.Object) ([]byte, error) {
	switch types.PatchType(w.contentType) {
	case types.MergePatchType:
		return jsonpatch.MergePatch(original, w.body)
	case types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(original, w.body, base)
	case types.JSONPatchType:
		operations, err := jsonpatch.DecodePatch(w.body)
		if err != nil {
			return nil, err
		}
		return operations.Apply(original)
	default:
		return nil, errors.New("not a patch")
	}
}

// changedOnlyTo reports whether, wherever the JSON values old and now differ, now has what was applied. A removal does
// not pass: only the managed fields could say whose it was, and a transform often drops those.
func changedOnlyTo(applied, old, now any) bool {
	if reflect.DeepEqual(old, now) {
		return true
	}
	switch now := now.(type) {
	case map[string]any:
		appliedFields, _ := applied.(map[string]any)
		oldFields, _ := old.(map[string]any)
		for _, fields := range []map[string]any{oldFields, now} {
			for name := range fields {
				if !changedOnlyTo(appliedFields[name], oldFields[name], now[name]) {
					return false
				}
			}
		}
		return oldFields != nil || appliedFields != nil // An empty object can mean something, as emptyDir does.
	case []any:
		appliedItems, _ := applied.([]any)
		oldItems, _ := old.([]any)
		if len(now) < len(oldItems) {
			return false
		}
		for i := range now {
			if !changedOnlyTo(itemAt(appliedItems, i), itemAt(oldItems, i), now[i]) {
				return false
			}
		}
		return true
	default:
		return now != nil && applied == now
	}
}

func itemAt(items []any, i int) any {
	if i < len(items) {
		return items[i]
	}
	return nil
}
