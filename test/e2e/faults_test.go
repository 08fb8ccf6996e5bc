package e2e

import (
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/test/harness"
)

// intercept returns a copy of config whose requests go through handle.
func intercept(config *rest.Config, handle func(*http.Request, http.RoundTripper) (*http.Response, error)) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(request *http.Request) (*http.Response, error) { return handle(request, next) })
	})
	return config
}

// withoutNewVolumes returns a config that cannot create volumes while blocked is set.
func withoutNewVolumes(config *rest.Config, blocked *atomic.Bool) *rest.Config {
	return intercept(config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if blocked.Load() && request.Method == http.MethodPost && path.Base(request.URL.Path) == "persistentvolumes" {
			return nil, errors.New("the test holds volumes back")
		}
		return next.RoundTrip(request)
	})
}

// holdBinder keeps the binder from writing a provisioned volume's name on a claim, which is its last step.
func (s side) holdBinder() (letBind func()) {
	var mayBind atomic.Bool
	harness.MutatingWebhook(s.t, s.Cluster, "persistentvolumeclaims", harness.InNamespace(s.namespace), func(c *pvc) error {
		if strings.HasPrefix(c.Spec.VolumeName, "pvc-") && c.Status.Phase == corev1.ClaimPending && !mayBind.Load() {
			return errors.New("the test holds the binder back")
		}
		return nil
	})
	return func() { mayBind.Store(true) }
}

// editNewVolumes changes the volumes of the namespace's claims as they are created, and so plays another kind of provisioner.
func (s side) editNewVolumes(edit func(*pv)) {
	harness.MutatingWebhook(s.t, s.Cluster, "persistentvolumes", nil, func(v *pv) error {
		if v.ResourceVersion == "" && v.Spec.ClaimRef != nil && v.Spec.ClaimRef.Namespace == s.namespace {
			edit(v)
		}
		return nil
	})
}

// watchGap blinds a client's informers for a while, and lets its other requests through. They then have to list again,
// so they never see what came and went meanwhile.
type watchGap struct {
	mu      sync.Mutex
	ended   chan struct{} // nil outside a gap.
	watches []context.CancelFunc
	expired map[string]bool // The resources that have not been listed since the gap.
}

func (g *watchGap) wrap(config *rest.Config, resources ...string) *rest.Config {
	g.expired = map[string]bool{}
	for _, resource := range resources {
		g.expired[resource] = false
	}
	return intercept(config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		resource, query := path.Base(request.URL.Path), request.URL.Query()
		if !slices.Contains(resources, resource) || !query.Has("watch") && !query.Has("resourceVersion") {
			return next.RoundTrip(request)
		}
		g.mu.Lock()
		if ended := g.ended; ended != nil {
			g.mu.Unlock()
			select {
			case <-ended:
			case <-request.Context().Done():
			}
			g.mu.Lock()
		}
		resumes := query.Has("watch") && !query.Has("sendInitialEvents")
		expired := g.expired[resource] && resumes
		ctx, cancel := context.WithCancel(request.Context())
		g.expired[resource], g.watches = expired, append(g.watches, cancel)
		g.mu.Unlock()
		if expired {
			return &http.Response{StatusCode: http.StatusGone, Header: http.Header{}, Body: http.NoBody, Request: request}, nil
		}
		return next.RoundTrip(request.WithContext(ctx))
	})
}

func (g *watchGap) begin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended = make(chan struct{})
	for resource := range g.expired {
		g.expired[resource] = true
	}
	for _, cancel := range g.watches {
		cancel()
	}
}

func (g *watchGap) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.ended)
	g.ended = nil
}
