package cluster

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"

	borrow "github.com/tandem/tandem/internal/informers"
)

// Change says what an event shows of an object.
type Change uint8

const (
	// Present is an object that exists, or an earlier state of one.
	Present Change = iota
	// Deleted comes from a watch, which has seen the deletion itself.
	Deleted
	// Missing comes from a relist, which shows no more than an absence.
	Missing
)

// Handler hears of a kind's objects. Only Changed is required.
type Handler[T Object] struct {
	Changed func(T, Change)
	// AlsoOld reports whether Changed is to get the old object of an update too.
	AlsoOld func(old, now T) bool
	// Vanished hears of an object that we wrote or read, that the informer never showed, and that is gone.
	Vanished func(cache.ObjectName)
}

func (h Handler[T]) funcs() cache.TypedResourceEventHandlerFuncs[T] {
	var none T
	return cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc: func(obj T) { h.Changed(obj, Present) },
		UpdateFunc: func(old, now T) {
			if old.GetUID() != now.GetUID() {
				h.Changed(old, Missing)
			} else if h.AlsoOld != nil && h.AlsoOld(old, now) {
				h.Changed(old, Present)
			}
			h.Changed(now, Present)
		},
		DeleteFunc: func(gone cache.DeletedObject[T]) {
			switch {
			case gone.OptionalObj == none: // No copy was ever delivered, so nothing was concluded from one.
			case gone.FinalStateUnknown != nil:
				h.Changed(gone.OptionalObj, Missing)
			default:
				h.Changed(gone.OptionalObj, Deleted)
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
func (k *Kind[T]) Observe(changed func(T, Change)) error {
	return watch[T](k.cluster, k.informer, Handler[T]{Changed: changed}.funcs())
}

// overlayEnded is called when the assume cache stops showing a write and no event says so.
func (k *Kind[T]) overlayEnded(name cache.ObjectName) {
	var none T
	switch obj := k.Get(name); {
	case obj != none && k.handler.Changed != nil:
		k.handler.Changed(obj, Present)
	case obj == none && k.handler.Vanished != nil:
		k.handler.Vanished(name)
	}
}

// WatchClasses adds a handler for storage classes.
func (c *Cluster) WatchClasses(changed func(*storagev1.StorageClass, Change)) error {
	return watch[*storagev1.StorageClass](c, c.informers.StorageClasses, Handler[*storagev1.StorageClass]{Changed: changed}.funcs())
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
