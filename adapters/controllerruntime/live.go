package controllerruntime

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file asks the server where a view is in doubt. It sends the informer's own list, narrowed to a region. So it needs
// no further permission, and the server applies the selectors and answers in the informer's form and encoding.

// maxLists is how many regions one read lists one by one. For more, it makes one list around them all.
const maxLists = 16

// refresh ends the doubts that a read would touch. Readers take turns, so that one list serves all who wait for it.
func (v *view) refresh(ctx context.Context, read region) error {
	if len(v.overlay.openDoubts(read.overlaps)) == 0 {
		return nil
	}
	select {
	case v.listing <- struct{}{}:
		defer func() { <-v.listing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	regions := slices.Collect(maps.Keys(v.overlay.openDoubts(read.overlaps)))
	if len(regions) > maxLists {
		regions = []region{enclosing(regions)}
	}
	// The widest come first, since they end the doubts within them.
	slices.SortFunc(regions, func(a, b region) int { return len(a.Namespace+a.Name) - len(b.Namespace+b.Name) })
	for _, r := range regions {
		answered := v.overlay.openDoubts(r.covers)
		if len(answered) == 0 {
			continue
		}
		if err := v.showList(ctx, r); err != nil {
			return err
		}
		v.overlay.endDoubts(answered)
	}
	return nil
}

func (v *view) showList(ctx context.Context, r region) error {
	narrowTo := r
	if v.scope.namespace != "" {
		narrowTo.Namespace = "" // The informer's path has it.
	}
	list, _, err := pager.New(v.source.ListWithContext).ListWithAlloc(context.WithValue(ctx, narrowKey{}, narrowTo), metav1.ListOptions{})
	if err != nil {
		return err
	}
	listMeta, err := meta.ListAccessor(list)
	if err != nil {
		return err
	}
	names := sets.New[toolscache.ObjectName]()
	// Each item is copied out of the list, so that one which is kept does not keep them all.
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		obj, ok := item.(client.Object)
		if !ok {
			return fmt.Errorf("the list has an item of type %T", item)
		}
		names.Insert(toolscache.MetaObjectToName(obj))
		v.show(obj)
		return nil
	})
	if err == nil {
		v.overlay.setListing(r, listing{version: listMeta.GetResourceVersion(), names: names})
	}
	return err
}

// dateLeftovers gives the server's present version to the marks that have none. Nothing else would end a doubt that no
// read touches, or a removal over an informer with a selector.
func (v *view) dateLeftovers(ctx context.Context) {
	undated := v.overlay.undated()
	if len(undated) == 0 {
		return
	}
	list, err := v.source.ListWithContext(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return // They only cost memory, and the next round tries again.
	}
	if listMeta, err := meta.ListAccessor(list); err == nil {
		v.overlay.date(undated, listMeta.GetResourceVersion())
	}
}

type narrowKey struct{}

// narrow limits a request of showList to a region, since controller-runtime overwrites the selectors that it is given.
func narrow(req *http.Request, r region) *http.Request {
	req = req.Clone(context.WithValue(req.Context(), narrowKey{}, nil))
	if r.Namespace != "" {
		req.URL.Path = path.Join(path.Dir(req.URL.Path), "namespaces", r.Namespace, path.Base(req.URL.Path))
	}
	if query := req.URL.Query(); r.Name != "" {
		byName := fields.OneTermEqualSelector(metav1.ObjectNameField, r.Name).String()
		query.Set("fieldSelector", strings.TrimSuffix(byName+","+query.Get("fieldSelector"), ","))
		req.URL.RawQuery = query.Encode()
	}
	return req
}
