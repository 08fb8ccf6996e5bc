package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A probe is a read that this package's transport and cache take note of, and do not carry out. One that never reaches
// them shows that a host's NewClient or NewCache has left the adapter out.

// probePatience limits a probe that has gone past the adapter, to a server or to another cache.
const probePatience = 30 * time.Second

// A probeKey names its cluster's views, so that the cache of another manager does not take the probe for its own.
type probeKey struct{ views *registry }

// probe returns the URL of the request that read makes, an empty one if it reads the cache, and nil if it does neither.
func (r *registry) probe(read func(context.Context)) (arrived *url.URL) {
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), probeKey{r}, &arrived), probePatience)
	defer cancel()
	read(ctx)
	return arrived
}

// probed reports whether ctx is that of a probe, and tells that where it has arrived.
func (r *registry) probed(ctx context.Context, at *url.URL) bool {
	arrived, ok := ctx.Value(probeKey{r}).(**url.URL)
	if ok {
		*arrived = at
	}
	return ok
}

// probeKind is one that every API server has. Its metadata form needs no entry in the scheme.
var probeKind = metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}

var errProbe = errors.New("the informer was only a probe")

// checkCache asks for an informer, which must fail with errProbe. So none is left behind.
func checkCache(c cache.Cache, views *registry) error {
	if len(views.all()) > 0 { // NewCache has made an informer of its own accord.
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), probePatience)
	defer cancel()
	switch _, err := c.GetInformer(ctx, &metav1.PartialObjectMetadata{TypeMeta: probeKind}, cache.BlockUntilSynced(false)); {
	case errors.Is(err, errProbe):
		return nil
	case err != nil:
		return fmt.Errorf("controllerruntime: check the cache that NewCache made: %w", err)
	default:
		return errors.New("controllerruntime: the cache's informers bypass the adapter: have NewCache use the NewInformer of the options that it is given")
	}
}

// checkClient makes one read that goes the way of writes, and one that goes to the client's cache if it has any.
func checkClient(c client.Client, views *registry) error {
	var err error
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(probeKind.GroupVersionKind())
	obj.SetNamespace(metav1.NamespaceDefault)
	obj.SetName("tandem-probe")
	if views.probe(func(ctx context.Context) { err = c.SubResource("status").Get(ctx, obj, obj.DeepCopy()) }) == nil {
		return errors.Join(errors.New("controllerruntime: a request of the client did not pass the adapter: "+
			"have NewClient use the config or the HTTPClient that it is given"), err)
	}
	read := &metav1.PartialObjectMetadata{TypeMeta: probeKind}
	if views.probe(func(ctx context.Context) { _ = c.Get(ctx, client.ObjectKeyFromObject(obj), read) }) == nil {
		return errors.New("controllerruntime: the client reads from another cache than its manager's: " +
			"leave Client.Cache.Reader unset, and have NewClient use the Cache of the options that it is given")
	}
	return nil
}
