package adapter

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/test/harness"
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
	// narrow says that the cache has a label selector and a transform, and unversioned that this drops the version too.
	narrow, unversioned bool
	// live is what the server has.
	live []unstructured.Unstructured
	// story has each step with its requests, its result and what the server then had, in terms that any run shares.
	story []string
}

// Each seed is walked by the adapter and by the stock client, side by side in namespaces of their own. It also chooses
// the kind and the cache. TANDEM_ADAPTER_SEEDS asks for more than one seed for each pair.
func TestRandomWritesGoAsWithTheStockClientAndReadsAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("TANDEM_ADAPTER_SEEDS"), "6"))
	if err != nil {
		t.Fatal("TANDEM_ADAPTER_SEEDS:", err)
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			ours, stock := newWalk(t, seed, controllerruntime.NewManager), newWalk(t, seed, manager.New)
			addWebhook(ours, stock)
			stockLagged := false
			for range 80 {
				told := len(ours.story)
				ours.step()
				stock.step()
				if diff := gocmp.Diff(stock.story[told:], ours.story[told:]); diff != "" {
					t.Fatalf("the stock client (-) and the adapter (+) differ:\n%s\nafter:\n%s", diff, ours.summary())
				}
				ours.ok(ours.check())
				stockLagged = stockLagged || stock.check() != nil
			}
			if !stockLagged {
				t.Error("the stock client never read anything stale, so the walk had no lag")
			}
			ours.network.release()
			stock.network.release()
			ours.catchUp()
			ours.ok(ours.check())
			harness.Eventually(t, "the stock client to read the same", stock.check)
		})
	}
}

func newWalk(t *testing.T, seed int, newManager func(*rest.Config, manager.Options) (manager.Manager, error)) *walk {
	w := &walk{rig: newRig(t), random: rand.New(rand.NewPCG(uint64(seed), 0)), kind: walkedKinds[seed%3], narrow: seed%2 == 1, unversioned: seed%4 == 3}
	if w.narrow {
		w.options.Cache.DefaultLabelSelector = labels.SelectorFromSet(labels.Set{"cached": "yes"})
		w.options.Cache.DefaultTransform = func(item any) (any, error) { return w.transform(item.(client.Object)), nil }
	}
	w.buildWith(newManager)
	watched := inEachForm(w.kind, client.ObjectKey{})
	for _, obj := range watched {
		w.ok(w.mgr.GetFieldIndexer().IndexField(w.ctx, obj, "team", func(obj client.Object) []string { return []string{obj.GetLabels()["team"]} }))
	}
	w.start(watched...)
	w.network.hold("")
	return w
}

func (w *walk) transform(obj client.Object) client.Object {
	if w.narrow {
		obj.SetManagedFields(nil)
	}
	if w.unversioned {
		obj.SetResourceVersion("")
	}
	return obj
}

// addWebhook has the server rename, change and refuse some of the writes of both walks.
func addWebhook(a, b *walk) {
	resource, _ := meta.UnsafeGuessKindToResource(a.kind)
	namespaces := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{a.namespace, a.other, b.namespace, b.other},
	}}}
	harness.MutatingWebhook(a, server, resource.GroupResource().String(), namespaces, func(obj *unstructured.Unstructured) error {
		if obj.GetName() == "" {
			obj.SetGenerateName("hooked-")
		}
		switch labels := obj.GetLabels(); labels["hook"] {
		case "refuse":
			return errors.New("the webhook says no")
		case "flip":
			labels["hook"], labels["cached"] = "done", map[string]string{"yes": "no", "no": "yes"}[labels["cached"]]
			obj.SetLabels(labels)
		}
		return nil
	})
}

// catchUp waits until no write is laid over an informer. The last write to each namespace brings its watches that far.
func (w *walk) catchUp() {
	for _, namespace := range []string{w.namespace, w.other} {
		last := w.manifest(client.ObjectKey{Namespace: namespace, Name: "last"})
		last.SetLabels(map[string]string{"cached": "yes"})
		w.ok(w.c.Create(w.ctx, last))
	}
	w.readServer()
	w.await("the informers", func() bool { return controllerruntime.CacheStats(w.mgr)().Recorded == 0 })
}

func (w *walk) readServer() {
	w.live = nil
	for _, namespace := range []string{w.namespace, w.other} {
		list := untyped.list(w.kind).(*unstructured.UnstructuredList)
		w.ok(stranger.List(w.ctx, list, client.InNamespace(namespace)))
		w.live = append(w.live, list.Items...)
	}
	// Generated names differ between walks, and so does the server's order.
	slices.SortFunc(w.live, func(a, b unstructured.Unstructured) int {
		return cmp.Compare(a.GetAnnotations()["born"], b.GetAnnotations()["born"])
	})
}

// check returns an error for the first way of reading that disagrees with the server.
func (w *walk) check() error {
	for _, f := range forms {
		want := w.expected(f)
		inTeam := slices.DeleteFunc(slices.Clone(want), func(obj client.Object) bool { return obj.GetLabels()["team"] != "a" })
		inOther := slices.DeleteFunc(slices.Clone(want), func(obj client.Object) bool { return obj.GetNamespace() != w.other })
		if err := cmp.Or(
			w.agree(f, "Get", want, w.getAll(f)),
			w.agree(f, "List", want, w.list(f)),
			w.agree(f, "List by label", inTeam, w.list(f, client.MatchingLabels{"team": "a"})),
			w.agree(f, "List by index", inTeam, w.list(f, client.MatchingFields{"team": "a"})),
			w.agree(f, "List by namespace", inOther, w.list(f, client.InNamespace(w.other))),
		); err != nil {
			return err
		}
	}
	return nil
}

// expected returns what an informer that has caught up would hold.
func (w *walk) expected(f form) (objects []client.Object) {
	for _, live := range w.live {
		obj := w.transform(w.convert(f, &live))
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

func (w *walk) agree(f form, read string, want, got []client.Object) error {
	for _, objects := range [][]client.Object{want, got} {
		slices.SortFunc(objects, func(a, b client.Object) int { return cmp.Compare(a.GetUID(), b.GetUID()) })
	}
	if !equality.Semantic.DeepEqual(want, got) {
		return fmt.Errorf("%s of %s %ss differs from the server:\n%s\nafter:\n%s", read, f, w.kind.Kind, gocmp.Diff(want, got), w.summary())
	}
	return nil
}
