package finalizer_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/finalizer"
)

// A host is a process that guards a namespace's quotas against references.
type host struct {
	space
	guard     *finalizer.Guard[object]
	refs      *finalizer.References[object]
	referrers *gappyInformer
	// reads and writes count the guard's and the blocker's requests.
	reads, writes atomic.Int64
	// listsFail makes the server refuse the live list.
	listsFail atomic.Bool
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// hostOptions has the defaults of the package, with SecretBindings of the test's namespace as the referrers.
type hostOptions struct {
	guard      options
	references finalizer.ReferencesOptions
	referrers  kind
	// from is the namespace of the referrers.
	from string
}

func (s space) newHost(o hostOptions) *host {
	h := &host{space: s}
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet {
				h.reads.Add(1)
			} else {
				h.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	client := must(dynamic.NewForConfig(config))
	if o.referrers == "" {
		o.referrers = binding
	}
	if o.from == "" {
		o.from, o.references.Namespaces = s.ns, []string{s.ns}
	}
	o.references.Kind = string(o.referrers)
	h.referrers = space{s.T, o.from}.inform(o.referrers)
	h.refs = must(finalizer.NewReferences[object](h.referrers, func(ctx context.Context, ns string, lo metav1.ListOptions) (runtime.Object, error) {
		if h.listsFail.Load() {
			lo.FieldSelector = "unknown=field"
		}
		return client.Resource(o.referrers.resource()).Namespace(ns).List(ctx, lo)
	}, quotasOf, o.references))
	s.Cleanup(h.refs.Close)

	o.guard.Recorder = s.recorder()
	o.guard.Blockers = []finalizer.Blocker[object]{h.refs.Blocker()}
	h.guard = must(finalizer.New(name, finalizer.PatchNamespaced(client.Resource(quota.resource()).Namespace), o.guard))
	return h
}

func (s space) recorder() record.EventRecorder {
	broadcaster := record.NewBroadcaster()
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: cluster.Client.CoreV1().Events("")})
	s.Cleanup(broadcaster.Shutdown)
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "test"})
}

func (s space) startHost(o hostOptions) *host {
	h := s.newHost(o)
	h.start()
	return h
}

func (h *host) start() (stop func()) {
	return h.run(must(finalizer.NewController(h.guard, h.inform(quota), finalizer.ControllerOptions{})).Run)
}

func (h *host) awaitReferrers(n int) {
	h.Helper()
	h.await("the referrers to be indexed", func() bool { return h.refs.Stats().Referrers == n })
}

// run calls f in the background until stop is called or the test ends.
func (s space) run(f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan error)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		s.ok(<-done)
	})
	s.Cleanup(stop)
	return stop
}

// gappyInformer is a real informer whose watch can lose events, and then expire so that it lists again.
type gappyInformer struct {
	cache.SharedIndexInformer
	deaf   atomic.Bool
	expire chan struct{}
}

func (*gappyInformer) IsWatchListSemanticsUnSupported() bool { return true }

func (g *gappyInformer) beginGap() { g.deaf.Store(true) }
func (g *gappyInformer) endGap()   { g.expire <- struct{}{} }

func (s space) inform(k kind) *gappyInformer {
	g := &gappyInformer{expire: make(chan struct{})}
	g.SharedIndexInformer = cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return s.api(k).List(ctx, metav1.ListOptions{})
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			source, err := s.api(k).Watch(ctx, o)
			if err != nil {
				return nil, err
			}
			return g.relay(source), nil
		},
	}, g), k.empty(), 0, nil)
	s.run(func(ctx context.Context) error { g.RunWithContext(ctx); return nil })
	s.await("the informer to sync", g.HasSynced)
	return g
}

func (g *gappyInformer) relay(source watch.Interface) watch.Interface {
	out := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(out)
	go func() {
		defer source.Stop()
		defer close(out)
		for {
			var event watch.Event
			var open bool
			select {
			case <-proxy.StopChan():
				return
			case <-g.expire:
				g.deaf.Store(false)
				event = watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("gap").ErrStatus}
			case event, open = <-source.ResultChan():
				if !open {
					return
				}
				if g.deaf.Load() {
					continue
				}
			}
			select {
			case out <- event:
			case <-proxy.StopChan():
				return
			}
		}
	}()
	return proxy
}
