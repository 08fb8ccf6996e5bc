package controllerruntime

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// An adaptedCache is controller-runtime's cache. It ends doubts before a read, and leads from a manager to its views.
type adaptedCache struct {
	cache.Cache
	scheme *runtime.Scheme
	views  *registry
	// added says that AddSyncer has given the cluster to a manager. A second start of its cache would fail.
	added atomic.Bool
}

var cacheURL = &url.URL{}

func (c *adaptedCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	if c.views.probed(ctx, cacheURL) {
		return nil
	}
	if err := c.refresh(ctx, obj, region(key)); err != nil {
		return err
	}
	return c.Cache.Get(ctx, key, obj, options...)
}

func (c *adaptedCache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := c.refresh(ctx, list, region{Namespace: (&client.ListOptions{}).ApplyOptions(options).Namespace}); err != nil {
		return err
	}
	return c.Cache.List(ctx, list, options...)
}

func (c *adaptedCache) refresh(ctx context.Context, into runtime.Object, read region) error {
	for _, v := range c.viewsOf(into) {
		if !read.overlaps(region{Namespace: v.scope.namespace}) {
			continue
		}
		if err := v.refresh(ctx, read); err != nil {
			return fmt.Errorf("controllerruntime: the cache may lack a write to a %s, and asking the server failed: %w", v.kind.Kind, err)
		}
	}
	return nil
}

// viewsOf returns the views that serve reads into an object or a list: one, or one for each namespace.
func (c *adaptedCache) viewsOf(into runtime.Object) []*view {
	kind, err := apiutil.GVKForObject(into, c.scheme)
	if err != nil {
		return nil // controller-runtime reports it.
	}
	listed := kind.GroupVersion().WithKind(strings.TrimSuffix(kind.Kind, "List"))
	return c.views.where(func(v *view) bool { return v.form == formOf(into) && (v.kind == kind || v.kind == listed) })
}

func (c *adaptedCache) GetInformer(ctx context.Context, obj client.Object, options ...cache.InformerGetOption) (cache.Informer, error) {
	return withOwnStore(c.Cache.GetInformer(ctx, obj, options...))
}

func (c *adaptedCache) GetInformerForKind(ctx context.Context, kind schema.GroupVersionKind, options ...cache.InformerGetOption) (cache.Informer, error) {
	return withOwnStore(c.Cache.GetInformerForKind(ctx, kind, options...))
}

func withOwnStore(informer cache.Informer, err error) (cache.Informer, error) {
	if r, ok := informer.(readersView); ok {
		return r.view, err
	}
	return informer, err
}
