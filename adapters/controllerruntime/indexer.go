package controllerruntime

import (
	"cmp"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A readersView is a view as controller-runtime's cache holds it. Only the cache's reader gets the overlaid indexer:
// whoever asks for the informer gets the view, whose store agrees with its events.
type readersView struct {
	*view
	// setupErr waits for SetTransform, since NewInformer cannot return an error.
	setupErr error
}

// SetTransform is the last step in which controller-runtime sets up each new informer.
func (r readersView) SetTransform(transform toolscache.TransformFunc) error {
	if err := cmp.Or(r.setupErr, r.view.SetTransform(transform)); err != nil {
		return fmt.Errorf("controllerruntime: the informer for %s: %w", r.objectType, err)
	}
	r.transform = transform
	r.views.add(r.view)
	return nil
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
	obj := i.view.get(name)
	return obj, obj != nil, nil
}

func (i overlaidIndexer) List() []any {
	objects, err := i.view.writes.List()
	if err != nil {
		return i.Indexer.List() // The store holds something that is no object, which the reader reports.
	}
	return readable(objects)
}

func (i overlaidIndexer) ByIndex(index, value string) ([]any, error) {
	objects, err := i.view.writes.ByIndex(index, value)
	if err != nil {
		_, stockErr := i.Indexer.ByIndex(index, value) // Its words for a missing index are those that users know.
		return nil, cmp.Or(stockErr, err)
	}
	return readable(objects), nil
}

func readable(objects []client.Object) []any {
	items := make([]any, 0, len(objects))
	for _, obj := range objects {
		if obj = unmarked(obj); obj != nil {
			items = append(items, obj)
		}
	}
	return items
}
