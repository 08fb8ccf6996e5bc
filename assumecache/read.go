package assumecache

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Get returns the object as assumed, as last written, or as the informer has it. A miss is the API's NotFound error.
func (c *Cache[T]) Get(key cache.ObjectName) (T, error) {
	c.mu.RLock()
	if c.overlay.top(key) != nil {
		c.mu.RUnlock()
		return c.typed(key.Name, c.lookUp(key))
	}
	item := c.store.item(key)
	c.mu.RUnlock()
	return c.typed(key.Name, item)
}

// lookUp is Get for a key with entries, which may have to be ended.
func (c *Cache[T]) lookUp(key cache.ObjectName) metav1.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle()
	stored := c.resolve(key)
	return shown(c.overlay.top(key), stored)
}

// Observed returns the informer's copy, whatever has been assumed or recorded. A miss is the API's NotFound error.
func (c *Cache[T]) Observed(key cache.ObjectName) (T, error) {
	return c.typed(key.Name, c.store.item(key))
}

// List returns all objects as Get would, in no order. The slice is the caller's. The only error is an informer that
// holds another type than T.
func (c *Cache[T]) List() ([]T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle()
	for key := range c.overlay.writes.Items {
		c.resolve(key)
	}
	for key := range c.overlay.assumptions.Items {
		c.resolve(key)
	}
	list, err := c.uncovered(c.store.List(), len(c.overlay.writes.Items)+len(c.overlay.assumptions.Items))
	if err != nil {
		return nil, err
	}
	for e := c.overlay.oldest; e != nil; e = e.newer {
		list = c.appendIfShown(list, e)
	}
	return list, nil
}

// ByIndex returns the objects, as Get would, that have value in the informer's index of that name. They are in no
// order, and the slice is the caller's.
func (c *Cache[T]) ByIndex(index, value string) ([]T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle()
	list, err := c.byIndex(index, value)
	if err != nil {
		return nil, fmt.Errorf("assumecache: list by %q: %w", index, err)
	}
	return list, nil
}

func (c *Cache[T]) byIndex(name, value string) ([]T, error) {
	if fast := c.mirror.index(name); fast != nil {
		if err := c.refreshMirror(); err != nil {
			return nil, err
		}
		return fast.list(value), nil
	}
	x := c.overlay.indexes[name]
	if x == nil {
		values, err := c.store.indexFunc(name)
		if err != nil {
			return nil, err
		}
		x = &overlayIndex[T]{index: index[*entry[T]]{values: values}}
		c.overlay.indexes[name] = x
	}
	// Entries are reviewed before the store is listed: one that ended afterwards would leave an older copy in the list.
	entries, err := c.overlay.matching(x, value)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		c.resolve(e.key)
	}
	items, err := c.store.ByIndex(name, value)
	if err != nil {
		return nil, err
	}
	list, err := c.uncovered(items, len(entries))
	if err != nil {
		return nil, err
	}
	if entries, err = c.overlay.matching(x, value); err != nil {
		return nil, err
	}
	for _, e := range entries {
		list = c.appendIfShown(list, e)
	}
	return list, nil
}

// uncovered returns those of the store's items that no entry lies over, with room for more.
func (c *Cache[T]) uncovered(items []any, room int) ([]T, error) {
	list := make([]T, 0, len(items)+room)
	for _, item := range items {
		obj, ok := item.(T)
		if !ok {
			return nil, wrongType[T](item)
		}
		if c.overlay.oldest != nil {
			if key := cache.MetaObjectToName(obj); c.overlay.top(key) != nil {
				if c.review(key, obj); c.overlay.top(key) != nil {
					continue
				}
			}
		}
		list = append(list, obj)
	}
	return list, nil
}

func (c *Cache[T]) appendIfShown(list []T, e *entry[T]) []T {
	if e.visible() && c.overlay.top(e.key) == e {
		return append(list, e.obj)
	}
	return list
}

// typed converts the result of a look-up, which is nil for a miss.
func (c *Cache[T]) typed(name string, item any) (T, error) {
	obj, ok := item.(T)
	switch {
	case ok:
		return obj, nil
	case item == nil:
		return obj, apierrors.NewNotFound(c.options.Resource, name)
	default:
		return obj, wrongType[T](item)
	}
}

func wrongType[T metav1.Object](item any) error {
	return fmt.Errorf("assumecache: the informer holds %T, but the cache was made for %T", item, *new(T))
}
