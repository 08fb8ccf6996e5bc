package controllerruntime

import (
	"errors"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// explains reports whether a patch accounts for all that differs between base and its answer.
//
// The versions cannot tell. A webhook may have added to the change. If a stranger wrote just before and the patch then
// changed nothing, the answer has the stranger's version. And after a relist, one event shows both changes together.
func (v *view) explains(w write, base client.Object) bool {
	// Metadata cannot rule out a change elsewhere in the object. For that reason the answer is not transformed either.
	if v.form == metadataForm || !v.isOwnKind(w) {
		return false
	}
	patchType := types.PatchType(w.request.Header.Get("Content-Type"))
	expected, err := patchLocally(patchType, w.sent().json, base)
	if err != nil {
		return false
	}
	want, got := content(v.fromJSON(expected)), content(v.objectIn(w.answer()))
	if want == nil || got == nil {
		return false
	}
	return reflect.DeepEqual(want, got) || patchType == types.ApplyYAMLPatchType && changedOnlyTo(w.sent().Object, want, got)
}

// patchLocally leaves base as it is for an apply, which only the server can carry out.
func patchLocally(patchType types.PatchType, patch []byte, base client.Object) ([]byte, error) {
	original, err := json.Marshal(base)
	if err != nil {
		return nil, err
	}
	switch patchType {
	case types.ApplyYAMLPatchType:
		return original, nil
	case types.MergePatchType:
		return jsonpatch.MergePatch(original, patch)
	case types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(original, patch, base)
	case types.JSONPatchType:
		operations, err := jsonpatch.DecodePatch(patch)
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
		if oldFields == nil && appliedFields == nil { // An empty object can mean something, as emptyDir does.
			return false
		}
		return eachField(oldFields, now, func(name string) bool { return changedOnlyTo(appliedFields[name], oldFields[name], now[name]) })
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
