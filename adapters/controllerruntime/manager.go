package controllerruntime

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/features"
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
// A NewCache, NewClient or Cache.NewInformer in the options is still called, and is refused if it leaves the adapter out.
func NewManager(config *rest.Config, options manager.Options) (manager.Manager, error) {
	options.NewCache, options.NewClient = adapt(options.NewCache, options.NewClient)
	mgr, err := manager.New(config, options)
	if err != nil || !options.LeaderElection {
		return mgr, err
	}
	return newCandidate(mgr)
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

// CacheStats returns a function that counts the objects laid over a manager's or cluster's informers, in Recorded. It
// returns nil for one that this package did not make.
func CacheStats(c cluster.Cluster) func() assumecache.Stats {
	if c != nil {
		if adapted, ok := c.GetCache().(*adaptedCache); ok {
			return adapted.views.stats
		}
	}
	return nil
}

// adapt wraps the constructors of one cluster's cache and client, either of which may be nil.
func adapt(newCache cache.NewCacheFunc, newClient client.NewClientFunc) (cache.NewCacheFunc, client.NewClientFunc) {
	views := &registry{}
	return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			return adaptCache(views, newCache, config, options)
		}, func(config *rest.Config, options client.Options) (client.Client, error) {
			return adaptClient(views, newClient, config, options)
		}
}

func adaptCache(views *registry, newCache cache.NewCacheFunc, config *rest.Config, options cache.Options) (cache.Cache, error) {
	if !features.FeatureGates().Enabled(features.AtomicFIFO) {
		return nil, errors.New("controllerruntime: without client-go's feature AtomicFIFO, nothing tells how far an informer has come: turn it on")
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("controllerruntime: %w", err)
	}
	views.prefix = strings.TrimSuffix(server.Path, "/")
	newInformer := options.NewInformer
	if newInformer == nil {
		newInformer = toolscache.NewSharedIndexInformer
	}
	var probing atomic.Bool
	options.NewInformer = func(source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		v, err := newView(views, options.Scheme, toolscache.ToListerWatcherWithContext(source), example,
			func(source toolscache.ListerWatcher) toolscache.SharedIndexInformer {
				return newInformer(source, example, resync, indexers)
			})
		if err == nil && probing.Load() {
			err = errProbe
		}
		return readersView{view: v, setupErr: err}
	}
	config, options.HTTPClient = wrap(config, options.HTTPClient, views, options.Scheme)

	var inner cache.Cache
	if newCache == nil {
		inner, err = cache.New(config, options)
	} else if inner, err = newCache(config, options); err == nil {
		probing.Store(true)
		defer probing.Store(false)
		err = checkCache(inner, views)
	}
	if err != nil {
		return nil, err
	}
	return &adaptedCache{Cache: inner, scheme: options.Scheme, views: views}, nil
}

func adaptClient(views *registry, newClient client.NewClientFunc, config *rest.Config, options client.Options) (client.Client, error) {
	if ptr.Deref(options.Cache.EnableReadYourWritesConsistency, false) {
		return nil, errors.New("controllerruntime: EnableReadYourWritesConsistency would make reads wait for writes that they show already: unset it")
	}
	config, options.HTTPClient = wrap(config, options.HTTPClient, views, options.Scheme)
	if newClient == nil {
		if reader, ok := options.Cache.Reader.(*adaptedCache); ok && reader.views == views {
			return client.New(config, options)
		}
		newClient = client.New
	}
	c, err := newClient(config, options)
	if err != nil {
		return nil, err
	}
	return c, checkClient(c, views)
}

// wrap puts a transport into copies of both things from which a host's constructor may take its HTTP client.
func wrap(config *rest.Config, c *http.Client, views *registry, scheme *runtime.Scheme) (*rest.Config, *http.Client) {
	decoder := serializer.NewCodecFactory(scheme).UniversalDeserializer()
	wrapper := func(next http.RoundTripper) http.RoundTripper { return &transport{next, views, decoder} }
	config = rest.CopyConfig(config)
	config.Wrap(wrapper)
	wrapped := *c
	wrapped.Transport = wrapper(cmp.Or(c.Transport, http.DefaultTransport))
	return config, &wrapped
}
