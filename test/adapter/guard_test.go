package adapter

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/finalizer"
)

const inUse = "example.com/in-use"

func TestGuardHoldsAnObjectOfEachFormWhileItIsReferredTo(t *testing.T) {
	t.Parallel()
	for _, f := range forms {
		t.Run(string(f), func(t *testing.T) {
			t.Parallel()
			r := newRig(t).build()
			namesake := func(obj client.Object) []toolscache.ObjectName {
				return []toolscache.ObjectName{toolscache.MetaObjectToName(obj)}
			}
			users, err := controllerruntime.NewReferences[client.Object](r.ctx, r.mgr, f.object(configMapKind, client.ObjectKey{}),
				namesake, finalizer.ReferencesOptions{SameNamespace: true})
			r.ok(err)
			guard, err := controllerruntime.AddGuard(r.ctx, r.mgr, f.object(widgetKind, client.ObjectKey{}), inUse,
				finalizer.Options[client.Object]{Blockers: []finalizer.Blocker[client.Object]{users.Blocker()}})
			r.ok(err)
			r.start()

			widget, user := r.addWidget(r.namespace, "a", 0), r.configMap("a")
			r.ok(stranger.Create(r.ctx, user))
			r.await("the finalizer", func() bool { return r.has(stranger, widget) && slices.Contains(widget.Finalizers, inUse) })
			r.ok(stranger.Delete(r.ctx, widget))
			r.await("an Event on the widget that names the referrer", func() bool {
				events := &corev1.EventList{}
				r.ok(stranger.List(r.ctx, events, client.InNamespace(r.namespace)))
				return slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
					return e.InvolvedObject.Kind == "Widget" && strings.Contains(e.Message, "ConfigMap "+r.namespace+"/a")
				})
			})
			r.ok(stranger.Delete(r.ctx, user))
			r.await("the release", func() bool { return !r.has(stranger, widget) && guard.Stats().Releases == 1 })
		})
	}
}

func TestGuardRefusesBadArguments(t *testing.T) {
	t.Parallel()
	r, options := newRig(t).build(), finalizer.Options[*Widget]{}
	_, err := controllerruntime.AddGuard(r.ctx, nil, &Widget{}, inUse, options)
	r.refused(err, "the manager is nil")
	_, err = controllerruntime.AddGuard(r.ctx, r.mgr, nil, inUse, options)
	r.refused(err, "pass an empty one")
	_, err = controllerruntime.AddGuard(r.ctx, r.mgr, &Widget{}, "no spaces", options)
	r.refused(err, `"no spaces" is invalid`)
	_, err = controllerruntime.NewReferences[*Widget](r.ctx, r.mgr, &Widget{}, nil, finalizer.ReferencesOptions{})
	r.refused(err, "the targets function is nil")
}

func TestGuardRefusesACacheThatAnObjectCanLeave(t *testing.T) {
	t.Parallel()
	add := func(r *rig) error {
		_, err := controllerruntime.AddGuard(r.ctx, r.mgr, &corev1.Secret{}, inUse, finalizer.Options[*corev1.Secret]{})
		return err
	}
	r := newRig(t).buildWith(manager.New)
	r.refused(add(r), "make it with this package's NewManager")
	for _, narrow := range []cache.Options{
		{DefaultLabelSelector: labels.Set{"a": "b"}.AsSelector()},
		{DefaultFieldSelector: fields.OneTermEqualSelector("type", "Opaque")},
	} {
		r = newRig(t)
		r.options.Cache = narrow
		r.refused(add(r.build()), "would never be released")

		t.Log("The way out that the error names works.")
		r = newRig(t)
		narrow.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {Label: labels.Everything(), Field: fields.Everything()}}
		r.options.Cache = narrow
		r.ok(add(r.build()))
	}

	t.Log("No object leaves its namespace, by which controller-runtime selects here.")
	r = newRig(t)
	r.options.Cache.DefaultNamespaces[cache.AllNamespaces] = cache.Config{}
	r.ok(add(r.build()))
}

func TestGuardKeepsAFinalizerThatTheCachesTransformDrops(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Cache.DefaultTransform = func(item any) (any, error) {
		item.(client.Object).SetFinalizers(nil)
		return item, nil
	}
	_, err := controllerruntime.AddGuard(r.ctx, r.build().mgr, &corev1.ConfigMap{}, inUse, finalizer.Options[*corev1.ConfigMap]{})
	r.ok(err)
	r.start()
	obj := r.configMap("a")
	obj.Finalizers = []string{"example.com/theirs"}
	r.ok(stranger.Create(r.ctx, obj))
	r.await("our finalizer", func() bool { return r.has(stranger, obj) && slices.Contains(obj.Finalizers, inUse) })
	if !slices.Contains(obj.Finalizers, "example.com/theirs") {
		t.Errorf("the object has %q", obj.Finalizers)
	}
}

func TestGuardWorksOnControllerRuntimesFakeClient(t *testing.T) {
	t.Parallel()
	r := &rig{TB: t, ctx: t.Context()}
	obj := r.configMap("a")
	c := fake.NewClientBuilder().WithObjects(obj).Build()
	guard, err := finalizer.New(inUse, finalizer.PatchWith[*corev1.ConfigMap](c.Patch, client.RawPatch), finalizer.Options[*corev1.ConfigMap]{})
	r.ok(err)
	r.has(c, obj)
	_, err = guard.Reconcile(r.ctx, obj)
	r.ok(err)
	if _, err = guard.Reconcile(r.ctx, obj); !apierrors.IsConflict(err) {
		t.Errorf("an outdated copy: got %v, want a Conflict", err)
	}
	r.ok(c.Delete(r.ctx, obj))
	held := r.has(c, obj)
	_, err = guard.Reconcile(r.ctx, obj)
	if r.ok(err); !held || r.has(c, obj) {
		t.Errorf("held %v, and left %+v", held, obj)
	}
}
