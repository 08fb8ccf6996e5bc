package adapter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/tandem/tandem/adapters/controllerruntime"
)

// stalledNetwork carries requests from a synctest bubble to the real server, and nothing on any watch. A goroutine
// outside the bubble sends them, so the bubble's clock stands still meanwhile.
func (r *rig) stalledNetwork() http.RoundTripper {
	type result struct {
		response *http.Response
		err      error
	}
	next, err := rest.TransportFor(r.config())
	r.ok(err)
	requests, results, turn := make(chan *http.Request), make(chan result), make(chan struct{}, 1)
	r.Cleanup(func() { close(requests) })
	go func() {
		for req := range requests {
			response, err := next.RoundTrip(req)
			if err == nil {
				var body []byte
				body, err = io.ReadAll(response.Body)
				err = errors.Join(err, response.Body.Close())
				response.Body = io.NopCloser(bytes.NewReader(body))
			}
			results <- result{response, err}
		}
	}()
	return transportFunc(func(req *http.Request) (*http.Response, error) {
		switch query := req.URL.Query(); {
		case query.Has("sendInitialEvents"):
			return &http.Response{StatusCode: http.StatusBadRequest, Body: http.NoBody}, nil
		case query.Has("watch"):
			silent, _ := io.Pipe()
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: silent}, nil
		}
		turn <- struct{}{}
		defer func() { <-turn }()
		requests <- req.Clone(context.Background())
		got := <-results
		return got.response, got.err
	})
}

func TestWritesOutlastAWatchThatStallsForAnHourAndCauseNoEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ok(stranger.Create(r.ctx, r.configMap("deleted")))
	network, mapper := r.stalledNetwork(), meta.NewDefaultRESTMapper(nil)
	mapper.Add(configMapKind, meta.RESTScopeNamespace)
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		r := &rig{TB: t, ctx: ctx, namespace: r.namespace, options: r.options}
		c, err := controllerruntime.NewCluster(&rest.Config{Host: server.Config.Host, Transport: network}, func(o *cluster.Options) {
			o.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil }
			o.Cache = r.options.Cache
		})
		r.ok(err)
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { r.ok(c.GetCache().Start(ctx)) })
		c.GetCache().WaitForCacheSync(ctx)
		informer, err := c.GetCache().GetInformer(ctx, &corev1.ConfigMap{})
		r.ok(err)
		var deletes atomic.Int32
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { deletes.Add(1) }})
		r.ok(err)

		r.ok(c.GetClient().Create(ctx, r.configMap("created")))
		r.ok(c.GetClient().Delete(ctx, r.configMap("deleted")))
		time.Sleep(time.Hour)
		if created, deleted := r.has(c.GetClient(), r.configMap("created")), !r.has(c.GetClient(), r.configMap("deleted")); !created || !deleted || deletes.Load() > 0 {
			t.Errorf("the create and the delete show: %v and %v, with %d delete events", created, deleted, deletes.Load())
		}
	})
	if reads := r.recorder.Requests().LiveReads(); len(reads) != 1 {
		t.Errorf("want one list, to date the delete, got:%s", reads)
	}
}
