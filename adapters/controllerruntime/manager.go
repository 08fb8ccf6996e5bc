package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/assumecache"
)

// NewManager is manager.New for a manager whose client reads its own writes.
//
// A NewCache, NewClient or Cache.NewInformer in the options is still called. The first two must keep the HTTPClient
// and the NewInformer of the options that they are given.
func NewManager(config *rest.Config, options manager.Options) (manager.Manager, error) {
	options.NewCache, options.NewClient = adapt(options.NewCache, options.NewClient)
	return manager.New(config, options)
}

// NewCluster is cluster.New for a further cluster, whose client reads its own writes as that of [NewManager] does.
func NewCluster(config *rest.Config, options ...cluster.Option) (cluster.Cluster, error) {
	return cluster.New(config, func(o *cluster.Options) {
		for _, apply := range options {
			apply(o)
		}
		o.NewCache, o.NewClient = adapt(o.NewCache, o.NewClient)
	})
}

// CacheStats returns a function that adds up the counts of the writes laid over a manager's or cluster's informers. It
// returns nil for one that this package did not make.
func CacheStats(c cluster.Cluster) func() assumecache.Stats {
	if c != nil {
		if adapted, ok := c.GetCache().(*adaptedCache); ok {
			return adapted.views.stats
		}
	}
	return nil
}

// An adaptedCache is controller-runtime's cache, and leads from a manager to the views inside it.
type adaptedCache struct {
	cache.Cache
	views *registry
	// added says that AddSyncer has given the cluster to a manager. A second start of its cache would fail.
	added atomic.Bool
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

// adapt wraps the constructors of one cluster's cache and client, either of which may be nil.
func adapt(newCache cache.NewCacheFunc, newClient client.NewClientFunc) (cache.NewCacheFunc, client.NewClientFunc) {
	if newCache == nil {
		newCache = cache.New
	}
	if newClient == nil {
		newClient = client.New
	}
	views := newRegistry()
	return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			return adaptCache(views, newCache, config, options)
		}, func(config *rest.Config, options client.Options) (client.Client, error) {
			return adaptClient(views, newClient, config, options)
		}
}

func adaptCache(views *registry, newCache cache.NewCacheFunc, config *rest.Config, options cache.Options) (cache.Cache, error) {
	prefix, err := pathPrefix(config)
	if err != nil {
		return nil, err
	}
	newInformer := options.NewInformer
	if newInformer == nil {
		newInformer = toolscache.NewSharedIndexInformer
	}
	options.NewInformer = func(source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		v, err := newView(views, options.Scheme, prefix, toolscache.ToListerWatcherWithContext(source), example,
			func(source toolscache.ListerWatcher) toolscache.SharedIndexInformer {
				return newInformer(source, example, resync, indexers)
			})
		return readersView{view: v, setupErr: err}
	}
	wrapped := *options.HTTPClient
	wrapped.Transport = probeTransport{next: transportOf(&wrapped)}
	options.HTTPClient = &wrapped
	inner, err := newCache(config, options)
	if err != nil {
		return nil, err
	}
	return &adaptedCache{Cache: inner, views: views}, nil
}

func adaptClient(views *registry, newClient client.NewClientFunc, config *rest.Config, options client.Options) (client.Client, error) {
	if options.Cache != nil && ptr.Deref(options.Cache.EnableReadYourWritesConsistency, false) {
		return nil, errors.New("controllerruntime: EnableReadYourWritesConsistency would make reads wait for writes that they show already: unset it")
	}
	prefix, err := pathPrefix(config)
	if err != nil {
		return nil, err
	}
	// Each of its reads follows a write, which the client's own rate limit has let through.
	unlimited := rest.CopyConfig(config)
	unlimited.QPS, unlimited.RateLimiter = -1, nil
	live, err := dynamic.NewForConfigAndClient(unlimited, options.HTTPClient)
	if err != nil {
		return nil, fmt.Errorf("controllerruntime: %w", err)
	}
	wrapped := *options.HTTPClient
	wrapped.Transport = &writeTransport{
		next: transportOf(&wrapped), prefix: prefix, views: views, live: live, doubts: newDoubts(),
		decoder: serializer.NewCodecFactory(options.Scheme).UniversalDeserializer(),
	}
	options.HTTPClient = &wrapped
	return newClient(config, options)
}

func transportOf(c *http.Client) http.RoundTripper { return cmp.Or(c.Transport, http.DefaultTransport) }
