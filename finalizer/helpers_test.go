package finalizer_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const name = "example.com/in-use"

// Targets are secrets, and referrers are pods.
type (
	secret   = *corev1.Secret
	options  = finalizer.Options[secret]
	blockers = []finalizer.Blocker[secret]
	cleanups = []finalizer.Cleanup[secret]
)

func key(name string) cache.ObjectName { return cache.NewObjectName("ns", name) }

func live(name string, finalizers ...string) secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: name, UID: types.UID("uid-" + name), ResourceVersion: "7", Finalizers: finalizers,
	}}
}

func terminating(name string, finalizers ...string) secret {
	s := live(name, finalizers...)
	s.DeletionTimestamp = &metav1.Time{Time: time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)}
	return s
}

func pod(name string, secrets ...string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}}
	for _, s := range secrets {
		p.Spec.ImagePullSecrets = append(p.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: s})
	}
	return p
}

func secretsOf(p *corev1.Pod) (keys []cache.ObjectName) {
	for _, s := range p.Spec.ImagePullSecrets {
		keys = append(keys, cache.NewObjectName(p.Namespace, s.Name))
	}
	return keys
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[V any](t testing.TB, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

// journal is a list of strings that is safe to share. It serves as an event recorder too.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

func (j *journal) Event(_ runtime.Object, eventType, reason, message string) {
	j.add(eventType + " " + reason + " " + message)
}

// patch is a PatchFunc that notes whom it was called for.
func (j *journal) patch(_ context.Context, s secret, _ []byte) (secret, error) {
	j.add(s.Name)
	return s, nil
}

// feed is an informer whose events the test delivers by hand, so that it can lag and skip at will.
type feed struct {
	cache.ResourceEventHandler
	synced chan struct{}
}

func newFeed() *feed {
	f := &feed{synced: make(chan struct{})}
	close(f.synced)
	return f
}

func (f *feed) AddEventHandlerWithOptions(h cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	f.ResourceEventHandler = h
	return f, nil
}

func (f *feed) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error {
	f.ResourceEventHandler = nil
	return nil
}

func (f *feed) HasSynced() bool                     { return cache.IsDone(f) }
func (f *feed) HasSyncedChecker() cache.DoneChecker { return f }
func (f *feed) Name() string                        { return "feed" }
func (f *feed) Done() <-chan struct{}               { return f.synced }

// world is a guard with a references blocker, between a hand-fed cache and a hand-set server.
type world struct {
	guard          *finalizer.Guard[secret]
	refs           *finalizer.References[secret]
	pods           *feed
	writes, events journal

	mu     sync.Mutex
	stored []*corev1.Pod
	// afterRead runs when a page has been read, before it is returned.
	afterRead func() error
}

func newWorld(o options, ro finalizer.ReferencesOptions) *world {
	w := &world{pods: newFeed()}
	w.refs = must(finalizer.NewReferences[secret](w.pods, w.list, secretsOf, ro))
	o.Blockers, o.Recorder = append(o.Blockers, w.refs.Blocker()), &w.events
	w.guard = must(finalizer.New(name, w.writes.patch, o))
	return w
}

func (w *world) store(pods ...*corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stored = pods
}

func (w *world) list(_ context.Context, namespace string, o metav1.ListOptions) (runtime.Object, error) {
	if o.ResourceVersion != "" || o.Limit == 0 {
		return nil, fmt.Errorf("not a consistent, paged list: %+v", o)
	}
	w.mu.Lock()
	from, _ := strconv.Atoi(o.Continue)
	to := min(from+int(o.Limit), len(w.stored))
	page := &corev1.PodList{}
	for _, p := range w.stored[from:to] {
		if namespace == "" || namespace == p.Namespace {
			page.Items = append(page.Items, *p)
		}
	}
	if to < len(w.stored) {
		page.Continue = strconv.Itoa(to)
	}
	w.mu.Unlock()
	if w.afterRead != nil {
		return page, w.afterRead()
	}
	return page, nil
}

// decide reconciles a terminating target, which must give no error.
func (w *world) decide(target string) finalizer.Outcome {
	return must(w.guard.Reconcile(context.Background(), terminating(target, name)))
}

// runController runs a controller inside a synctest bubble until stop is called or the test ends.
func runController(t *testing.T, guard *finalizer.Guard[secret]) (targets *feed, stop func()) {
	targets = newFeed()
	controller := must(finalizer.NewController(guard, targets, finalizer.ControllerOptions{}))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- controller.Run(ctx) }()
	synctest.Wait()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return targets, stop
}

// pass moves a bubble's clock and lets all that this starts come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
