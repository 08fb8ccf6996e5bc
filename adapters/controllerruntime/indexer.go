package controllerruntime

import (
	"cmp"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
)

// A readersView is a view as controller-runtime's cache holds it. Only the cache's reader gets the overlaid indexer:
// whoever asks for the informer gets the view, whose store agrees with its events.
type readersView struct {
	*view
	// setupErr waits for SetTransform, since NewInformer cannot return an error.
	setupErr error
}

// SetTransform is the last step in which controller-runtime sets up each new informer.
func (r readersView) SetTransform(fn toolscache.TransformFunc) error {
	if err := cmp.Or(r.setupErr, r.view.SetTransform(fn)); err != nil {
		return fmt.Errorf("controllerruntime: the informer for %s: %w", r.objectType, err)
	}
	r.views.add(r.view)
	return nil
}

func (v *view) SetTransform(fn toolscache.TransformFunc) error {
	v.transform.mu.Lock()
	defer v.transform.mu.Unlock()
	err := v.SharedIndexInformer.SetTransform(v.receive)
	if err == nil {
		v.transform.fn = fn
	}
	return err
}

func (r readersView) GetIndexer() toolscache.Indexer {
	return overlaidIndexer{Indexer: r.view.GetIndexer(), view: r.view}
}

// An overlaidIndexer shows the client's writes in the three methods that controller-runtime's reader calls.
type overlaidIndexer struct {
	toolscache.Indexer
	view *view
}

func (i overlaidIndexer) GetByKey(key string) (item any, exists bool, err error) {
	name, err := toolscache.ParseObjectName(key)
	if err != nil {
		return i.Indexer.GetByKey(key) // No object has such a name.
	}
	item = i.view.transform.forReader(i.view.overlay.get(name))
	return item, item != nil, nil
}

func (i overlaidIndexer) List() []any {
	items, _ := i.list(func(from toolscache.Indexer) ([]any, error) { return from.List(), nil })
	return items
}

func (i overlaidIndexer) ByIndex(index, value string) ([]any, error) {
	return i.list(func(from toolscache.Indexer) ([]any, error) { return from.ByIndex(index, value) })
}

func (i overlaidIndexer) list(query func(toolscache.Indexer) ([]any, error)) ([]any, error) {
	items, err := i.view.overlay.list(query)
	for n, item := range items {
		items[n] = i.view.transform.forReader(item)
	}
	return items, err
}
