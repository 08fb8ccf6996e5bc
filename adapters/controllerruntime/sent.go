package controllerruntime

import (
	"maps"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
)

// content returns an object's fields without those that name it or that the server keeps for itself, or nil.
func content(obj runtime.Object) map[string]any {
	if obj == nil {
		return nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	metadata, ok := fields["metadata"].(map[string]any)
	if err != nil || !ok {
		return nil
	}
	fields, metadata = maps.Clone(fields), maps.Clone(metadata)
	for _, name := range []string{"namespace", "name", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		delete(metadata, name)
	}
	delete(fields, "apiVersion")
	delete(fields, "kind")
	fields["metadata"] = metadata
	return fields
}

// storedAsSent reports whether the answer to a create or an update is the object that was sent, so that no webhook has
// changed it. In a new object's spec and status, a field that was added cannot be told from a default, and passes.
func storedAsSent(w write) bool {
	sent, stored := content(w.sent().Unstructured), content(w.answer().Unstructured)
	if sent == nil || stored == nil {
		return false
	}
	return eachField(sent, stored, func(name string) bool {
		switch {
		case w.subresource == "status" && name != "status" && name != "metadata":
			return true // The server takes nothing else from such a write, or from its webhooks.
		case w.subresource == "" && name == "status" && isEmpty(stored[name]):
			return true // Go types send a status that the server ignores.
		default:
			return kept(sent[name], stored[name], w.code == http.StatusCreated && (name == "spec" || name == "status"))
		}
	})
}

// kept reports whether the JSON value stored is the one that was sent, with further fields only if mayAdd.
func kept(sent, stored any, mayAdd bool) bool {
	if stored == nil {
		return isEmpty(sent)
	}
	switch sent := sent.(type) {
	case nil:
		return mayAdd
	case map[string]any:
		stored, ok := stored.(map[string]any)
		return ok && eachField(sent, stored, func(name string) bool { return kept(sent[name], stored[name], mayAdd) })
	case []any:
		stored, ok := stored.([]any)
		return ok && slices.EqualFunc(sent, stored, func(sent, stored any) bool { return kept(sent, stored, mayAdd) })
	default:
		return sent == stored
	}
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	default:
		return value == nil
	}
}

func eachField(a, b map[string]any, holds func(name string) bool) bool {
	for name := range sets.KeySet(a).Union(sets.KeySet(b)) {
		if !holds(name) {
			return false
		}
	}
	return true
}
