// Package adapter tests adapters/controllerruntime on a real API server. The tests are here because the adapter's
// module must install without a replace line, and so cannot require the harness.
package adapter

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/test/harness"
)

var (
	server *harness.Cluster
	scheme = runtime.NewScheme()
	// stranger reads from the server, and writes behind a manager's back.
	stranger client.Client

	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
)

// No controller manager runs, so that every write is a test's.
func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	harness.Main(m, func(ctx context.Context) (teardown func(), err error) {
		server, err = harness.Start(ctx, harness.Options{
			NoControllerManager: true, NoScheduler: true, CRDs: []*apiextensionsv1.CustomResourceDefinition{widgetCRD()},
		})
		if err != nil {
			return nil, err
		}
		scheme.AddKnownTypes(widgetKind.GroupVersion(), &Widget{}, &WidgetList{})
		metav1.AddToGroupVersion(scheme, widgetKind.GroupVersion())
		stranger, err = client.New(server.Config, client.Options{Scheme: scheme})
		return server.Stop, errors.Join(err, clientscheme.AddToScheme(scheme))
	})
}

// A rig is a manager, with two namespaces of its own, on a network that the test controls.
type rig struct {
	testing.TB
	ctx              context.Context
	stop             context.CancelFunc
	namespace, other string
	network          network
	recorder         harness.Recorder
	options          manager.Options

	mgr manager.Manager
	c   client.Client
}

// newRig leaves it to the test to change the options, and to call build.
func newRig(t testing.TB) *rig {
	r := &rig{TB: t, namespace: server.Namespace(t), other: server.Namespace(t)}
	r.ctx, r.stop = context.WithCancel(t.Context())
	r.options = manager.Options{Scheme: scheme}
	r.options.Metrics.BindAddress = "0"
	r.options.Controller.SkipNameValidation = new(true)
	r.options.Cache.DefaultNamespaces = map[string]cache.Config{r.namespace: {}, r.other: {}}
	r.options.Client.Cache = &client.CacheOptions{Unstructured: true}
	return r
}

func (r *rig) config() *rest.Config {
	config := r.recorder.Wrap(server.Config)
	config.Wrap(r.network.wrap)
	return config
}

func (r *rig) build() *rig { return r.buildWith(controllerruntime.NewManager) }

func (r *rig) buildWith(newManager func(*rest.Config, manager.Options) (manager.Manager, error)) *rig {
	r.Helper()
	var err error
	r.mgr, err = newManager(r.config(), r.options)
	r.ok(err)
	r.c = r.mgr.GetClient()
	return r
}

// start runs the manager until the test ends, and returns once it has informers for these objects, in sync.
func (r *rig) start(watched ...client.Object) *rig {
	r.Helper()
	for _, obj := range watched {
		_, err := r.mgr.GetCache().GetInformer(r.ctx, obj)
		r.ok(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.mgr.Start(r.ctx); err != nil {
			r.Errorf("the manager failed: %v", err)
		}
	})
	r.Cleanup(running.Wait)
	ctx, cancel := context.WithTimeout(r.ctx, harness.Patience)
	defer cancel()
	if !r.mgr.GetCache().WaitForCacheSync(ctx) {
		r.Fatal("the cache did not sync")
	}
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) refused(err error, cause string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		r.Errorf("got %v, want an error with %q", err, cause)
	}
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	harness.Eventually(r, what, func() error {
		if !done() {
			return errors.New("not yet")
		}
		return nil
	})
}

func (r *rig) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.namespace, Name: name}
}

func (r *rig) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: r.meta(name)}
}

// has reads obj, and reports whether it exists.
func (r *rig) has(c client.Reader, obj client.Object) bool {
	r.Helper()
	err := c.Get(r.ctx, client.ObjectKeyFromObject(obj), obj)
	r.ok(client.IgnoreNotFound(err))
	return err == nil
}

// countAdds counts the add events of a kind's informer.
func (r *rig) countAdds(kind client.Object) *atomic.Int32 {
	r.Helper()
	var adds atomic.Int32
	informer, err := r.mgr.GetCache().GetInformer(r.ctx, kind)
	r.ok(err)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(any) { adds.Add(1) }})
	r.ok(err)
	return &adds
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

// A form is a way to hold an object in Go.
type form string

const (
	typed    form = "typed"
	untyped  form = "unstructured"
	metadata form = "metadata"
)

var forms = []form{typed, untyped, metadata}

func (f form) object(kind schema.GroupVersionKind, key client.ObjectKey) client.Object {
	obj := f.empty(kind, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}).(client.Object)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

func (f form) list(kind schema.GroupVersionKind) client.ObjectList {
	kind.Kind += "List"
	return f.empty(kind, &unstructured.UnstructuredList{}, &metav1.PartialObjectMetadataList{}).(client.ObjectList)
}

func (f form) empty(kind schema.GroupVersionKind, ifUntyped, ifMetadata runtime.Object) runtime.Object {
	obj := map[form]runtime.Object{untyped: ifUntyped, metadata: ifMetadata}[f]
	if obj == nil {
		obj, _ = scheme.New(kind) // The tests use known kinds.
	}
	obj.GetObjectKind().SetGroupVersionKind(kind)
	return obj
}

func inEachForm(kind schema.GroupVersionKind, key client.ObjectKey) (objects []client.Object) {
	for _, f := range forms {
		objects = append(objects, f.object(kind, key))
	}
	return objects
}
