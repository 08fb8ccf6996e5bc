package controllerruntime

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
)

// This file reads from the server where an answer does not say what became of an object. It only lists, since whoever
// has an informer may list, and need not be allowed to get.

// find returns the server's copy of an object, or nil if there is none, and the version at which that was so.
func (t *writeTransport) find(ctx context.Context, resource schema.GroupVersionResource, key toolscache.ObjectName) (*unstructured.Unstructured, string, error) {
	list, err := t.live.Resource(resource).Namespace(key.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, key.Name).String(),
	})
	if err != nil {
		return nil, "", fmt.Errorf("read the object again: %w", err)
	}
	for i := range list.Items {
		if list.Items[i].GetName() == key.Name { // An aggregated server may ignore the selector.
			return &list.Items[i], list.GetResourceVersion(), nil
		}
	}
	return nil, list.GetResourceVersion(), nil
}

func byVersion(views []*view) map[schema.GroupVersionResource][]*view {
	groups := map[schema.GroupVersionResource][]*view{}
	for _, v := range views {
		groups[v.scope.resource] = append(groups[v.scope.resource], v)
	}
	return groups
}

// reread brings views up to date on one object, with one request for each version of the API among them.
func (t *writeTransport) reread(ctx context.Context, key toolscache.ObjectName, views []*view) (err error) {
	for resource, group := range byVersion(views) {
		found, version, findErr := t.find(ctx, resource, key)
		if findErr != nil {
			return errors.Join(err, findErr)
		}
		for _, v := range group {
			if found != nil {
				err = errors.Join(err, v.show(found))
			} else {
				err = errors.Join(err, v.hideUpTo(key, version))
			}
		}
	}
	return err
}

// showDeletedCollection handles DeleteAllOf. Its answer has the objects as they were before, so a list with the same
// selectors must tell which of them are still terminating.
func (t *writeTransport) showDeletedCollection(w write, a answer, views []*view, own *OwnWrites) (err error) {
	if !a.object.IsList() {
		return nil
	}
	deleted, err := a.object.ToList()
	if err != nil || len(deleted.Items) == 0 {
		return err
	}
	query := w.request.URL.Query()
	selectors := metav1.ListOptions{LabelSelector: query.Get("labelSelector"), FieldSelector: query.Get("fieldSelector")}
	for resource, group := range byVersion(views) {
		list, listErr := t.live.Resource(resource).Namespace(w.key.Namespace).List(w.context(), selectors)
		if listErr != nil {
			return errors.Join(err, fmt.Errorf("list what is left: %w", listErr))
		}
		left := map[types.UID]*unstructured.Unstructured{}
		for i := range list.Items {
			left[list.Items[i].GetUID()] = &list.Items[i]
		}
		for i := range deleted.Items {
			obj := &deleted.Items[i]
			err = errors.Join(err, t.showDeleted(w.context(), obj, left[obj.GetUID()], group, own))
		}
	}
	return err
}

func (t *writeTransport) showDeleted(ctx context.Context, obj, terminating *unstructured.Unstructured, views []*view, own *OwnWrites) (err error) {
	if terminating == nil && len(obj.GetFinalizers()) > 0 {
		// Someone else has changed it since, and it may only have left the selectors.
		return t.reread(ctx, toolscache.MetaObjectToName(obj), views)
	}
	for _, v := range views {
		if terminating != nil {
			err = errors.Join(err, v.show(terminating))
		} else {
			err = errors.Join(err, v.hide(obj))
		}
	}
	if terminating == nil {
		own.add(removal(obj.GetUID()))
	}
	return err
}
