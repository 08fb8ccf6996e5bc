package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
	"github.com/tandem/tandem/test/harness"
)

var (
	cluster *harness.Cluster
	admin   client.Client
	// account has the rights of deploy/rbac.yaml and no others.
	account *rest.Config
)

// The tests run one after another, since an operator serves all namespaces. No controller manager runs, so that every
// event comes from the operator or the test.
func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	harness.Main(m, func(ctx context.Context) (teardown func(), err error) {
		cluster, err = harness.Start(ctx, harness.Options{NoControllerManager: true, NoScheduler: true, CRDPaths: []string{"deploy/crds"}})
		if err != nil {
			return nil, err
		}
		scheme := runtime.NewScheme()
		if err := errors.Join(corev1.AddToScheme(scheme), quotav1.AddToScheme(scheme), cluster.Apply(ctx, "deploy/rbac.yaml")); err != nil {
			return cluster.Stop, err
		}
		if admin, err = client.New(cluster.Config, client.Options{Scheme: scheme}); err != nil {
			return cluster.Stop, err
		}
		account, _, err = cluster.ServiceAccount(ctx, "quota-system", "operator")
		return cluster.Stop, err
	})
}

type program func(context.Context, *rest.Config, manager.Options, prometheus.Registerer) error

// A world is one test's namespace, and a view of what the operator does.
type world struct {
	*testing.T
	namespace string
	recorder  harness.Recorder
	// registry has the metrics of the operator that was started last.
	registry *prometheus.Registry
	// quotaWatch keeps events of quotas from the operator while it is locked.
	quotaWatch sync.RWMutex
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, namespace: cluster.Namespace(t)}
	t.Cleanup(func() {
		if denied := w.recorder.Requests().Where(func(r harness.Request) bool { return r.Code == http.StatusForbidden }); len(denied) > 0 {
			t.Errorf("the manifest does not allow:\n%s", denied)
		}
		// The next test's operator must find nothing to reconcile.
		ctx, quotas := context.Background(), &corev1.ResourceQuotaList{}
		w.ok(admin.DeleteAllOf(ctx, &quotav1.QuotaClaim{}, client.InNamespace(w.namespace)))
		w.ok(admin.List(ctx, quotas, client.InNamespace(w.namespace)))
		for _, quota := range quotas.Items {
			w.ok(admin.Patch(ctx, &quota, merge(`{"metadata":{"finalizers":null}}`)))
			w.ok(client.IgnoreNotFound(admin.Delete(ctx, &quota)))
		}
	})
	return w
}

func (w *world) start(operator program) (stop func()) {
	cfg := w.recorder.Wrap(account)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return gatedTransport{next, &w.quotaWatch} })
	ctx, cancel := context.WithCancel(w.Context())
	registry := prometheus.NewRegistry()
	w.registry = registry
	var running sync.WaitGroup
	running.Go(func() {
		if err := operator(ctx, cfg, manager.Options{Controller: config.Controller{SkipNameValidation: new(true)}}, registry); err != nil {
			w.Errorf("the operator failed: %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	w.Cleanup(stop)
	return stop
}

type gatedTransport struct {
	next http.RoundTripper
	gate *sync.RWMutex
}

func (g gatedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	if err == nil && request.URL.Query().Has("watch") && strings.HasSuffix(request.URL.Path, "/resourcequotas") {
		response.Body = gatedBody{response.Body, g.gate}
	}
	return response, err
}

type gatedBody struct {
	io.ReadCloser
	gate *sync.RWMutex
}

func (g gatedBody) Read(p []byte) (int, error) {
	n, err := g.ReadCloser.Read(p)
	g.gate.RLock()
	defer g.gate.RUnlock()
	return n, err
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

func pods(count string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourcePods: resource.MustParse(count)}
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func (w *world) claim(name, count string) *quotav1.QuotaClaim {
	return &quotav1.QuotaClaim{ObjectMeta: w.meta(name), Spec: quotav1.QuotaClaimSpec{Hard: pods(count)}}
}

func (w *world) quota(name string) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{ObjectMeta: w.meta(name)}
}

func (w *world) binding(name, quota string) *quotav1.QuotaBinding {
	return &quotav1.QuotaBinding{ObjectMeta: w.meta(name), Spec: quotav1.QuotaBindingSpec{QuotaName: quota}}
}

func (w *world) create(obj client.Object) { w.Helper(); w.ok(admin.Create(w.Context(), obj)) }
func (w *world) delete(obj client.Object) { w.Helper(); w.ok(admin.Delete(w.Context(), obj)) }

func (w *world) setPods(obj client.Object, count string) {
	w.Helper()
	w.ok(admin.Patch(w.Context(), obj, merge(`{"spec":{"hard":{"pods":"`+count+`"}}}`)))
}

// await reads obj again until done is true.
func (w *world) await(what string, obj client.Object, done func() bool) {
	w.Helper()
	harness.Eventually(w, what, func() error {
		if err := admin.Get(w.Context(), client.ObjectKeyFromObject(obj), obj); err != nil || done() {
			return err
		}
		return fmt.Errorf("got %+v", obj)
	})
}

func (w *world) awaitPhase(name string, phase quotav1.Phase) (message string) {
	w.Helper()
	claim := &quotav1.QuotaClaim{ObjectMeta: w.meta(name)}
	w.await("phase "+string(phase), claim, func() bool { return claim.Status.Phase == phase })
	return claim.Status.Message
}

func (w *world) awaitPods(name, count string) *corev1.ResourceQuota {
	w.Helper()
	quota := w.quota(name)
	w.await("a limit of "+count+" pods", quota, func() bool { return quota.Spec.Hard.Pods().String() == count })
	return quota
}

func (w *world) awaitNoQuota(name string) {
	w.Helper()
	harness.Eventually(w, "quota "+name+" to go", func() error {
		if err := admin.Get(w.Context(), client.ObjectKeyFromObject(w.quota(name)), w.quota(name)); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("it exists")
	})
}

func (w *world) awaitBlockedBy(bindings ...string) {
	w.Helper()
	prefix := "QuotaBinding " + w.namespace + "/"
	want := "blocked by " + prefix + strings.Join(bindings, ", "+prefix)
	harness.Eventually(w, "an Event that ends in "+want, func() error {
		events := &corev1.EventList{}
		w.ok(admin.List(w.Context(), events, client.InNamespace(w.namespace)))
		for _, event := range events.Items {
			if strings.HasSuffix(event.Message, want) {
				return nil
			}
		}
		return fmt.Errorf("got %+v", events.Items)
	})
}

// settle returns once the operator has reconciled the earlier events of claims and of quotas. It costs two reconciles
// and three writes.
func (w *world) settle(name string) {
	w.Helper()
	w.create(w.claim(name, "1"))
	w.awaitPhase(name, quotav1.Ready)
	w.setPods(w.quota(name), "99")
	w.awaitPods(name, "1")
}

func (w *world) writesTo(name string) harness.Requests {
	return w.recorder.Requests().Writes().Where(func(r harness.Request) bool { return r.Name == name })
}

// reconciles counts those of all controllers in this process so far.
func (w *world) reconciles() int {
	return w.count(metrics.Registry, "controller_runtime_reconcile_total")
}

// count adds up a counter over its labels.
func (w *world) count(registry prometheus.Gatherer, name string) int {
	families, err := registry.Gather()
	w.ok(err)
	total := 0
	for _, family := range families {
		if family.GetName() == name {
			for _, metric := range family.GetMetric() {
				total += int(metric.GetCounter().GetValue())
			}
		}
	}
	return total
}

func TestStrayArgumentIsRefused(t *testing.T) {
	p := harness.Run(t, harness.Build(t, "."), "--kubeconfig", cluster.Kubeconfig, "stray")
	harness.Eventually(t, "the reason", func() error {
		if !strings.Contains(p.Output(), `unexpected argument "stray"`) {
			return fmt.Errorf("the output is %q", p.Output())
		}
		return nil
	})
	if p.Wait(t.Context()) == nil {
		t.Error("it ended without a failure")
	}
}
