package controllerruntime

import (
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// receive is the informer's transform. Unlike a handler, it gets each object before the store's version passes it.
func (v *view) receive(item any) (any, error) {
	if obj, ok := item.(client.Object); ok {
		v.unseen.Delete(obj.GetUID())
	}
	return v.transform.apply(item)
}

// announceUnseen sends the tombstone that the informer would have sent, had it known an object that it has now passed.
// An object that is created and deleted within a gap of the watch causes no event at all, and an owner that counted it
// would wait for ever.
func (v *view) announceUnseen(at string) {
	for uid, item := range v.unseen.Range {
		obj := item.(client.Object)
		key := toolscache.MetaObjectToName(obj)
		passed := reached(at, obj.GetResourceVersion()) && v.unseen.CompareAndDelete(uid, item)
		if !passed || v.overlay.stores(key, uid.(types.UID)) {
			continue
		}
		v.eachHandler(func(handler toolscache.ResourceEventHandler) {
			handler.OnDelete(toolscache.DeletedFinalStateUnknown{Key: key.String(), Obj: obj})
			// A handler that keeps the latest object of each name must not lose a successor.
			if successor, ok, _ := v.overlay.store.GetByKey(key.String()); ok {
				handler.OnAdd(successor, false)
			}
		})
	}
}
