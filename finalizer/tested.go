package finalizer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// A sender sends a patch of any type.
type sender[T Object] func(ctx context.Context, obj T, patchType types.PatchType, patch []byte) (T, error)

// tested is a PatchFunc that has the server check the finalizers which obj shows. The version alone would not do: if an
// informer's transform drops another controller's finalizer, the copy is current, and a merge patch erases that one.
func (send sender[T]) tested(ctx context.Context, obj T, patch []byte) (T, error) {
	var change mergePatch
	_ = json.Unmarshal(patch, &change)
	if known, _ := json.Marshal(change); !bytes.Equal(known, patch) { // It is the host's own, and not a guard's.
		return send(ctx, obj, types.MergePatchType, patch)
	}
	shown, wanted := obj.GetFinalizers(), change.Metadata.Finalizers
	answer, err := send.replace(ctx, obj, wanted)
	// A server reports a failed test as Invalid, and a fake client with an error that has no status.
	if err == nil || !apierrors.IsInvalid(err) && errors.As(err, new(apierrors.APIStatus)) {
		return answer, err
	}

	// A patch of the preconditions alone is a Conflict if obj is out of date, and otherwise reads the object.
	patch, _ = json.Marshal(map[string]preconditions{"metadata": change.Metadata.preconditions}) // Strings always marshal.
	stored, readErr := send(ctx, obj, types.MergePatchType, patch)
	if apierrors.IsConflict(readErr) || apierrors.IsNotFound(readErr) {
		return obj, readErr
	}
	if readErr != nil || slices.Equal(stored.GetFinalizers(), shown) {
		return obj, err
	}
	next := slices.DeleteFunc(slices.Clone(stored.GetFinalizers()), func(name string) bool {
		return slices.Contains(shown, name) && !slices.Contains(wanted, name)
	})
	for _, name := range wanted {
		switch {
		case slices.Contains(shown, name):
		case !slices.Contains(next, name):
			next = append(next, name)
		case obj.GetResourceVersion() != "":
			return obj, fmt.Errorf("the object has %s and our copy does not, so it would never be released: have the informer's transform keep finalizers", name)
		}
	}
	return send.replace(ctx, stored, next)
}

// replace sends a JSON patch that fails unless the server has just the finalizers of obj.
func (send sender[T]) replace(ctx context.Context, obj T, finalizers []string) (T, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	// Appending to nil makes an empty list null, which is how a test asks for a missing field.
	operations := []operation{
		{"test", "/metadata/finalizers", append([]string(nil), obj.GetFinalizers()...)},
		{"add", "/metadata/finalizers", append([]string(nil), finalizers...)},
	}
	if uid := obj.GetUID(); uid != "" {
		operations = append(operations, operation{"add", "/metadata/uid", uid})
	}
	if version := obj.GetResourceVersion(); version != "" {
		operations = append(operations, operation{"add", "/metadata/resourceVersion", version})
	}
	patch, _ := json.Marshal(operations) // Strings always marshal.
	return send(ctx, obj, types.JSONPatchType, patch)
}
