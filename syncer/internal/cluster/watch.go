package cluster

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	borrow "github.com/tandem/tandem/internal/informers"
)

// Handler hears of a kind's objects.
type Handler[T Object] struct {
	// Changed gets an object as it is, and after an update also as it was. deleted is set if a watch has seen the deletion
	// itself. A relist shows no more than an absence.
	Changed func(obj T, deleted bool)
	// Vanished hears of an object that we wrote or read, that the informer never showed, and that is gone. It may be nil.
	Vanished func(cache.ObjectName)
}

func (h Handler[T]) funcs() cache.TypedResourceEventHandlerFuncs[T] {
	var none T
	return cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc: func(obj T) { h.Changed(obj, false) },
		UpdateFunc: func(old, now T) {
			if old != now {
				h.Changed(old, false)
			}
			h.Changed(now, false)
		},
		DeleteFunc: func(gone cache.DeletedObject[T]) {
			if gone.OptionalObj != none { // Otherwise no copy was ever delivered, so nothing was concluded from one.
				h.Changed(gone.OptionalObj, gone.FinalStateUnknown == nil)
			}
		},
	}
}

// Watch sets the kind's one handler, which does not hear of the writes that asked to skip their events.
func (k *Kind[T]) Watch(h Handler[T]) error {
	k.handler = h
	return watch(k.cluster, k.informer, k.versions.TypedHandler(h.funcs()))
}

// Observe adds a further handler, which hears of our own writes too.
func (k *Kind[T]) Observe(changed func(obj T, deleted bool)) error {
	return watch[T](k.cluster, k.informer, Handler[T]{Changed: changed}.funcs())
}

// WatchNodes adds a handler for nodes that come, go or get other labels.
func (c *Cluster) WatchNodes(changed func(name string)) error {
	return watch[*corev1.Node](c, c.informers.Nodes, cache.TypedResourceEventHandlerFuncs[*corev1.Node]{
		AddFunc: func(node *corev1.Node) { changed(node.Name) },
		UpdateFunc: func(old, now *corev1.Node) {
			if !maps.Equal(old.Labels, now.Labels) {
				changed(now.Name)
			}
		},
		DeleteFunc: func(gone cache.DeletedObject[*corev1.Node]) { changed(gone.GetName()) },
	})
}

func watch[T Object](c *Cluster, informer cache.SharedIndexInformer, handler cache.TypedResourceEventHandler[T]) error {
	handle, err := cache.NewTypedSharedIndexInformer[T](informer).AddTypedEventHandler(handler)
	if err != nil {
		return fmt.Errorf("add event handler: %w", err)
	}
	c.synced = append(c.synced, handle.HasSyncedChecker())
	c.detach = append(c.detach, func() error { return borrow.Detach(informer, handle) })
	return nil
}
