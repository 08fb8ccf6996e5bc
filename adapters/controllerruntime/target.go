package controllerruntime

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
)

// A target is what the path of a request names. The name is empty for a collection.
type target struct {
	resource    schema.GroupVersionResource
	key         toolscache.ObjectName
	subresource string
}

// parseTarget reports false for a path that names no resource, such as one of discovery.
func parseTarget(path, prefix string) (t target, ok bool) {
	parts := strings.Split(strings.Trim(strings.TrimPrefix(path, prefix), "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		t.resource.Version, parts = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		t.resource.Group, t.resource.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return t, false
	}
	// status and finalize are subresources of the Namespace itself.
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		t.key.Namespace, parts = parts[1], parts[2:]
	}
	t.resource.Resource = parts[0]
	if len(parts) > 1 {
		t.key.Name, t.subresource = parts[1], strings.Join(parts[2:], "/")
	}
	return t, true
}
