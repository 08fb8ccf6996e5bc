package adapter

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tandem/tandem/adapters/controllerruntime"
)

func TestHostsOwnConstructorsWorkOrAreRefused(t *testing.T) {
	t.Parallel()
	withClient := func(change func(**rest.Config, *client.Options)) func(*rig) {
		return func(r *rig) {
			r.options.NewClient = func(config *rest.Config, options client.Options) (client.Client, error) {
				change(&config, &options)
				return client.New(config, options)
			}
		}
	}
	withCache := func(change func(**rest.Config, *cache.Options)) func(*rig) {
		return func(r *rig) {
			r.options.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
				change(&config, &options)
				return cache.New(config, options)
			}
		}
	}
	for name, c := range map[string]struct {
		set     func(*rig)
		refusal string
	}{
		"a client that keeps all":         {withClient(func(**rest.Config, *client.Options) {}), ""},
		"a client without the HTTPClient": {withClient(func(_ **rest.Config, o *client.Options) { o.HTTPClient = nil }), ""},
		"a client without any option":     {withClient(func(_ **rest.Config, o *client.Options) { *o = client.Options{} }), ""},
		"a client with its own config": {
			withClient(func(c **rest.Config, o *client.Options) { *c, o.HTTPClient = server.Config, nil }),
			"have NewClient use the config or the HTTPClient",
		},
		"a client on another manager's cache": {
			func(r *rig) { r.options.Client.Cache.Reader = newRig(r).build().mgr.GetCache() },
			"reads from another cache",
		},
		"a client that waits for its writes": {
			func(r *rig) { r.options.Client.Cache.EnableReadYourWritesConsistency = new(true) },
			"EnableReadYourWritesConsistency",
		},
		"a cache that keeps all":         {withCache(func(**rest.Config, *cache.Options) {}), ""},
		"a cache without the HTTPClient": {withCache(func(_ **rest.Config, o *cache.Options) { o.HTTPClient = nil }), ""},
		"a cache without NewInformer": {
			withCache(func(_ **rest.Config, o *cache.Options) { o.NewInformer = nil }),
			"have NewCache use the NewInformer",
		},
		"a cache with its own config": {
			withCache(func(c **rest.Config, o *cache.Options) { *c, o.HTTPClient = server.Config, nil }),
			"have NewCache use the config or the HTTPClient",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			if c.set(r); c.refusal != "" {
				_, err := controllerruntime.NewManager(r.config(), r.options)
				r.refused(err, c.refusal)
				return
			}
			r.build().start()
			for _, request := range r.recorder.Requests() {
				if request.Resource == "configmaps" {
					t.Errorf("the check has sent: %s", request)
				}
			}
			r.has(r.c, &corev1.ConfigMap{ObjectMeta: r.meta("a")})
			r.network.hold("")
			if r.ok(r.c.Create(r.ctx, r.configMap("a"))); !r.has(r.c, r.configMap("a")) {
				t.Error("the write does not show")
			}
		})
	}
}
