package controllerruntime

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unseen holds the objects that readers were shown and the informer has not received. If one is created and deleted
// within a gap of the watch, the informer sends no event at all, and an owner that counted it would wait for ever.
type unseen struct {
	mu      sync.Mutex
	objects map[types.UID]client.Object
}

// expect notes an object that was just laid over the store.
func (v *view) expect(uid types.UID, obj client.Object) {
	v.unseen.mu.Lock()
	defer v.unseen.mu.Unlock()
	if v.overlay.stores(toolscache.MetaObjectToName(obj), uid) {
		return
	}
	if v.unseen.objects == nil {
		v.unseen.objects = map[types.UID]client.Object{}
	}
	v.unseen.objects[uid] = obj
}

// receive is the informer's transform. Unlike a handler, it gets each object before the store's version passes it.
func (v *view) receive(item any) (any, error) {
	if obj, ok := item.(client.Object); ok {
		v.unseen.mu.Lock()
		delete(v.unseen.objects, obj.GetUID())
		v.unseen.mu.Unlock()
	}
	return v.transform.apply(item)
}

// announceUnseen sends a tombstone for each object that the informer has passed without receiving it. That is the event
// which the informer would have sent, had it known the object.
func (v *view) announceUnseen(at string) {
	v.unseen.mu.Lock()
	defer v.unseen.mu.Unlock()
	for uid, obj := range v.unseen.objects {
		if !reached(at, obj.GetResourceVersion()) {
			continue
		}
		delete(v.unseen.objects, uid)
		key := toolscache.MetaObjectToName(obj)
		if v.overlay.stores(key, uid) {
			continue
		}
		v.handlers.each(func(handler toolscache.ResourceEventHandler) {
			handler.OnDelete(toolscache.DeletedFinalStateUnknown{Key: key.String(), Obj: obj})
			// A handler that keeps the latest object of each name must not lose a successor.
			if successor, ok, _ := v.overlay.store.GetByKey(key.String()); ok {
				handler.OnAdd(successor, false)
			}
		})
	}
}
