package controllerruntime

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unseen holds the objects that readers were shown and the informer has not had yet. If one is created and deleted
// within a gap of the watch, the informer sends no event at all, and an owner that counted it would wait for ever.
type unseen struct {
	mu sync.Mutex
	// objects has more than one for a name only if we made them in quick succession.
	objects map[toolscache.ObjectName][]client.Object
}

func (v *view) watchForUnseen() error {
	v.unseen.objects = map[toolscache.ObjectName][]client.Object{}
	_, err := v.SharedIndexInformer.AddEventHandlerWithResyncPeriod(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    v.informerShowed,
		UpdateFunc: func(_, obj any) { v.informerShowed(obj) },
	}, time.Duration(0))
	return err
}

// expect notes a write that was just recorded.
func (v *view) expect(obj client.Object) {
	key := toolscache.MetaObjectToName(obj)
	v.unseen.mu.Lock()
	defer v.unseen.mu.Unlock()
	if stored, err := v.writes.Observed(key); err == nil && stored.GetUID() == obj.GetUID() {
		return
	}
	v.forget(key, func(other client.Object) bool { return other.GetUID() == obj.GetUID() })
	if v.shows(obj) {
		v.unseen.objects[key] = append(v.unseen.objects[key], obj)
	} else {
		v.announceGone(obj) // The informer was past it before the answer came.
	}
}

// informerShowed settles what is expected under a name. Events come in order, so an older object will not come now.
func (v *view) informerShowed(item any) {
	shown, ok := item.(client.Object)
	if !ok {
		return
	}
	v.unseen.mu.Lock()
	defer v.unseen.mu.Unlock()
	v.forget(toolscache.MetaObjectToName(shown), func(obj client.Object) bool {
		if obj.GetUID() == shown.GetUID() {
			return true
		}
		order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), shown.GetResourceVersion())
		if err == nil && order > 0 {
			return false
		}
		v.announceGone(obj)
		return true
	})
}

// writeEnded is called when a recorded write ends without an event.
func (v *view) writeEnded(key toolscache.ObjectName) {
	v.unseen.mu.Lock()
	defer v.unseen.mu.Unlock()
	v.forget(key, func(obj client.Object) bool {
		if v.shows(obj) {
			return false
		}
		v.announceGone(obj)
		return true
	})
}

func (v *view) shows(obj client.Object) bool {
	shown := v.get(toolscache.MetaObjectToName(obj))
	return shown != nil && shown.GetUID() == obj.GetUID()
}

// forget needs the lock of v.unseen.
func (v *view) forget(key toolscache.ObjectName, settled func(client.Object) bool) {
	if left := slices.DeleteFunc(v.unseen.objects[key], settled); len(left) > 0 {
		v.unseen.objects[key] = left
	} else {
		delete(v.unseen.objects, key)
	}
}

// announceGone sends the tombstone that the informer would have sent, had it known the object.
func (v *view) announceGone(obj client.Object) {
	key := toolscache.MetaObjectToName(obj)
	v.handlers.each(func(handler toolscache.ResourceEventHandler) {
		handler.OnDelete(toolscache.DeletedFinalStateUnknown{Key: key.String(), Obj: obj})
		// A handler that keeps the latest object of each name must not lose a successor.
		if successor, err := v.writes.Observed(key); err == nil {
			handler.OnAdd(successor, false)
		}
	})
}
