package adapter

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tandem/tandem/adapters/controllerruntime"
)

var (
	podKind = corev1.SchemeGroupVersion.WithKind("Pod")
	// A custom kind, one sent as protobuf, and one with grace periods.
	walkedKinds = []schema.GroupVersionKind{widgetKind, appsv1.SchemeGroupVersion.WithKind("Deployment"), podKind}
)

// A walk makes random writes to objects of one kind, while the watches run, stand still and break.
type walk struct {
	*rig
	random *rand.Rand
	kind   schema.GroupVersionKind
	// narrow says that the cache has a label selector and a transform.
	narrow bool
	// live is what the server has.
	live  []unstructured.Unstructured
	story []string
}

// The seed chooses the kind and the cache. TANDEM_ADAPTER_SEEDS asks for more than one seed for each pair.
func TestReadsAgreeWithTheServerAfterRandomWrites(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("TANDEM_ADAPTER_SEEDS"), "6"))
	if err != nil {
		t.Fatal("TANDEM_ADAPTER_SEEDS:", err)
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := &walk{rig: newRig(t), random: rand.New(rand.NewPCG(uint64(seed), 0)), kind: walkedKinds[seed%3], narrow: seed%2 == 1}
			w.begin()
			for range 80 {
				w.step()
				w.check()
			}
			w.network.release()
			w.catchUp()
			w.check()
		})
	}
}

func (w *walk) begin() {
	if w.narrow {
		w.options.Cache.DefaultLabelSelector = labels.SelectorFromSet(labels.Set{"cached": "yes"})
		w.options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	}
	w.build()
	watched := inEachForm(w.kind, client.ObjectKey{})
	for _, obj := range watched {
		w.ok(w.mgr.GetFieldIndexer().IndexField(w.ctx, obj, "team", func(obj client.Object) []string { return []string{obj.GetLabels()["team"]} }))
	}
	w.start(watched...)
	w.network.hold("")
}

// catchUp waits until no write is laid over an informer. The last write to each namespace brings its watches that far.
func (w *walk) catchUp() {
	for _, namespace := range []string{w.namespace, w.other} {
		last := w.manifest(client.ObjectKey{Namespace: namespace, Name: "last"})
		last.SetLabels(map[string]string{"cached": "yes"})
		w.ok(w.c.Create(w.ctx, last))
	}
	w.await("the informers", func() bool { return controllerruntime.CacheStats(w.mgr)().Recorded == 0 })
}

func (w *walk) check() {
	w.live = nil
	for _, namespace := range []string{w.namespace, w.other} {
		list := untyped.list(w.kind).(*unstructured.UnstructuredList)
		w.ok(stranger.List(w.ctx, list, client.InNamespace(namespace)))
		w.live = append(w.live, list.Items...)
	}
	for _, f := range forms {
		want := w.expected(f)
		inTeam := slices.DeleteFunc(slices.Clone(want), func(obj client.Object) bool { return obj.GetLabels()["team"] != "a" })
		inOther := slices.DeleteFunc(slices.Clone(want), func(obj client.Object) bool { return obj.GetNamespace() != w.other })
		w.agree(f, "Get", want, w.getAll(f))
		w.agree(f, "List", want, w.list(f))
		w.agree(f, "List by label", inTeam, w.list(f, client.MatchingLabels{"team": "a"}))
		w.agree(f, "List by index", inTeam, w.list(f, client.MatchingFields{"team": "a"}))
		w.agree(f, "List by namespace", inOther, w.list(f, client.InNamespace(w.other)))
	}
}

// expected returns what an informer that has caught up would hold.
func (w *walk) expected(f form) (objects []client.Object) {
	for _, live := range w.live {
		obj := w.convert(f, &live)
		if w.narrow {
			obj.SetManagedFields(nil)
		}
		if !w.narrow || obj.GetLabels()["cached"] == "yes" {
			objects = append(objects, obj)
		}
	}
	return objects
}

func (w *walk) convert(f form, from *unstructured.Unstructured) client.Object {
	if f == untyped {
		return from.DeepCopy()
	}
	obj := f.object(w.kind, client.ObjectKey{})
	w.ok(runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, obj))
	return obj
}

// getAll asks for every name that the walk chooses, and for the generated ones that exist.
func (w *walk) getAll(f form) (objects []client.Object) {
	keys := map[client.ObjectKey]bool{}
	for _, name := range walkedNames {
		keys[client.ObjectKey{Namespace: w.namespace, Name: name}], keys[client.ObjectKey{Namespace: w.other, Name: name}] = true, true
	}
	for _, live := range w.live {
		keys[client.ObjectKeyFromObject(&live)] = true
	}
	for key := range keys {
		if obj := f.object(w.kind, key); w.has(w.c, obj) {
			objects = append(objects, obj)
		}
	}
	return objects
}

func (w *walk) list(f form, options ...client.ListOption) (objects []client.Object) {
	list := f.list(w.kind)
	w.ok(w.c.List(w.ctx, list, options...))
	w.ok(meta.EachListItem(list, func(obj runtime.Object) error {
		objects = append(objects, obj.(client.Object))
		return nil
	}))
	return objects
}

func (w *walk) agree(f form, read string, want, got []client.Object) {
	for _, objects := range [][]client.Object{want, got} {
		slices.SortFunc(objects, func(a, b client.Object) int { return cmp.Compare(a.GetUID(), b.GetUID()) })
	}
	if !equality.Semantic.DeepEqual(want, got) {
		w.Fatalf("%s of %s %ss differs from the server:\n%s\nafter:\n%s", read, f, w.kind.Kind, gocmp.Diff(want, got), strings.Join(w.story, "\n"))
	}
}
