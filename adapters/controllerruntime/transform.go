package controllerruntime

import (
	"sync"
	"sync/atomic"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A transform is the host's, applied to answers as well as to what the informer receives.
type transform struct {
	// mu keeps the informer's promise that it calls the function for one object at a time.
	mu sync.Mutex
	fn toolscache.TransformFunc // May be nil.
	// The store takes its own version from its objects, so theirs is put back if fn drops it. If fn drops every one,
	// readers are not shown it: an update of their copy would be another request than without the adapter.
	droppedVersion, keptVersion atomic.Bool
}

func (t *transform) apply(item any) (any, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fn == nil {
		return item, nil
	}
	var version string
	if obj, ok := item.(client.Object); ok {
		version = obj.GetResourceVersion()
	}
	item, err := t.fn(item)
	if obj, ok := item.(client.Object); ok && err == nil {
		if obj.GetResourceVersion() == version {
			t.keptVersion.Store(true)
		} else {
			t.droppedVersion.Store(true)
			obj.SetResourceVersion(version)
		}
	}
	return item, err
}

// forReader returns a stored object as the host's transform left it.
func (t *transform) forReader(item any) any {
	if !t.droppedVersion.Load() || t.keptVersion.Load() {
		return item
	}
	obj, ok := item.(client.Object)
	if !ok {
		return item
	}
	obj = obj.DeepCopyObject().(client.Object)
	obj.SetResourceVersion("")
	return obj
}
