package adapter

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
