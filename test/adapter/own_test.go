package adapter

import (
	"context"
	"slices"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/test/harness"
)

// A listener is a watch that skips one controller's writes, and notes the events that get through.
type listener struct {
	*rig
	own controllerruntime.OwnWrites
	// ours is the context of that controller's writes.
	ours context.Context

	mu     sync.Mutex
	events []string
}

func (r *rig) listen(kind client.Object) *listener {
	l := &listener{rig: r}
	l.ours = l.own.Context(r.ctx)
	note := func(what string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.events = append(l.events, what)
	}
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	watch := source.Kind[client.Object](r.mgr.GetCache(), kind, handler.Funcs{
		CreateFunc: func(context.Context, event.CreateEvent, queue) { note("create") },
		UpdateFunc: func(context.Context, event.UpdateEvent, queue) { note("update") },
		DeleteFunc: func(context.Context, event.DeleteEvent, queue) { note("delete") },
	}, l.own.Skip())
	q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	r.Cleanup(q.ShutDown)
	r.ok(watch.Start(r.ctx, q))
	r.ok(watch.WaitForSync(r.ctx))
	return l
}

// expect waits for a number of events in all, and checks which of them got through.
func (l *listener) expect(total uint64, delivered ...string) {
	l.Helper()
	var got []string
	l.await("the events", func() bool {
		stats := l.own.Stats()
		l.mu.Lock()
		defer l.mu.Unlock()
		got = slices.Clone(l.events)
		return stats.Skipped+stats.Delivered >= total && uint64(len(got)) == stats.Delivered
	})
	if !slices.Equal(got, delivered) {
		l.Fatalf("of %d events, %q got through, want %q", total, got, delivered)
	}
}

func (l *listener) apply(data map[string]string) error {
	return l.c.Apply(l.ours, corev1ac.ConfigMap("a", l.namespace).WithData(data), client.FieldOwner("test"), client.ForceOwnership)
}

func TestOwnWritesAreSkippedByTheirControllerAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start()
	l, other := r.listen(&corev1.ConfigMap{}), r.listen(&corev1.ConfigMap{})
	obj := r.configMap("")
	obj.GenerateName = "a-"
	r.ok(r.c.Create(l.ours, obj))
	obj.Data = map[string]string{"k": "updated"}
	r.ok(r.c.Update(l.ours, obj))
	r.ok(r.c.Patch(l.ours, obj, merge(`{"data":{"k":"merged"}}`)))
	r.ok(r.c.Patch(l.ours, obj, client.RawPatch(types.StrategicMergePatchType, []byte(`{"data":{"k":"strategic"}}`))))
	r.ok(r.c.Patch(l.ours, obj, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/data/k"}]`))))
	r.ok(r.c.Delete(l.ours, obj))
	r.ok(l.apply(map[string]string{"k": "1"}))
	r.ok(l.apply(map[string]string{"k": "2", "new": "1"}))
	r.ok(r.c.DeleteAllOf(l.ours, obj, client.InNamespace(r.namespace)))
	l.expect(9)
	other.expect(9, "create", "update", "update", "update", "update", "delete", "create", "update", "delete")
}

func TestApplyInsideADefaultedListIsSkipped(t *testing.T) {
	t.Parallel()
	l := newRig(t).build().start().listen(&appsv1.Deployment{})
	app := map[string]string{"app": "a"}
	for _, image := range []string{"one:1", "two:1"} {
		pod := corev1ac.PodSpec().WithContainers(corev1ac.Container().WithName("main").WithImage(image))
		l.ok(l.c.Apply(l.ours, appsv1ac.Deployment("a", l.namespace).WithSpec(appsv1ac.DeploymentSpec().
			WithSelector(metav1ac.LabelSelector().WithMatchLabels(app)).
			WithTemplate(corev1ac.PodTemplateSpec().WithLabels(app).WithSpec(pod))), client.FieldOwner("test")))
	}
	l.expect(2)
}

func TestStrangersChangeBeforeOurPatchIsDelivered(t *testing.T) {
	t.Parallel()
	for how, patch := range map[string]func(l *listener, value string) error{
		"merge": func(l *listener, value string) error {
			return l.c.Patch(l.ours, l.configMap("a"), merge(`{"data":{"ours":"`+value+`"}}`))
		},
		"apply": func(l *listener, value string) error { return l.apply(map[string]string{"ours": value}) },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			l := newRig(t).build().start().listen(&corev1.ConfigMap{})
			l.ok(l.apply(map[string]string{"ours": "1"}))
			l.expect(1)

			t.Log("Our patch changes nothing, and is answered with the stranger's version.")
			l.network.hold("")
			l.ok(stranger.Patch(l.ctx, l.configMap("a"), merge(`{"data":{"theirs":"1"}}`)))
			l.ok(patch(l, "1"))
			l.network.release()
			l.expect(2, "update")

			t.Log("After a relist, one event has the stranger's change and ours.")
			l.network.hold("")
			l.ok(stranger.Patch(l.ctx, l.configMap("a"), merge(`{"data":{"theirs":null}}`)))
			l.ok(patch(l, "2"))
			l.network.cut()
			l.expect(3, "update", "update")
		})
	}
}

func TestStrangersChangeThatOurGoTypeLacksIsDeliveredToAnUnstructuredWatch(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&Widget{})
	l := r.listen(untyped.object(widgetKind, client.ObjectKey{}))
	r.network.hold("")
	widget := &Widget{ObjectMeta: r.meta("a"), Spec: Count{1}}
	r.ok(r.c.Create(l.ours, widget))
	r.ok(stranger.Patch(r.ctx, widget, merge(`{"spec":{"unknown":true}}`)))
	r.ok(r.c.Patch(l.ours, widget, merge(`{"spec":{"replicas":1}}`)))
	r.network.release()
	l.expect(2, "update")
}

func TestOurPatchIsSkippedByAMetadataWatchIfTheWholeObjectIsCachedToo(t *testing.T) {
	t.Parallel()
	l := newRig(t).build().start(&corev1.ConfigMap{}).listen(metadata.object(configMapKind, client.ObjectKey{}))
	obj := l.configMap("a")
	l.ok(l.c.Create(l.ours, obj))
	l.ok(l.c.Patch(l.ours, obj, merge(`{"data":{"k":"v"}}`)))
	l.expect(2)
}

func TestOurDeleteThatOnlyBeginsATerminationIsDelivered(t *testing.T) {
	t.Parallel()
	l := newRig(t).build().start().listen(&corev1.ConfigMap{})
	obj := l.configMap("a")
	obj.Finalizers = []string{"example.com/hold"}
	l.ok(l.c.Create(l.ours, obj))
	l.ok(l.c.Delete(l.ours, obj))
	l.ok(l.c.Patch(l.ours, obj, merge(`{"metadata":{"finalizers":null}}`)))
	l.expect(3, "update")
}

func TestControllerOverTwoNamespacesIsWokenOnlyByOthers(t *testing.T) {
	t.Parallel()
	r, own := newRig(t).build(), &controllerruntime.OwnWrites{}
	c := r.startWidgets(own)
	widgets := []*Widget{r.addWidget(r.namespace, "a", 3), r.addWidget(r.other, "a", 3)}
	r.await("the events of six children and two statuses", func() bool { return own.Stats().Skipped == 8 })
	for _, widget := range widgets {
		r.ok(stranger.Delete(r.ctx, &r.children(widget)[0]))
	}
	r.await("the events of two more children", func() bool { return own.Stats().Skipped == 10 })
	if got := c.reconciles.Load(); got != 4 || len(r.children(widgets[0])) != 3 || len(r.children(widgets[1])) != 3 {
		t.Errorf("got %d reconciles, want 4 and three children each:%s", got, r.recorder.Requests().Writes())
	}
}

func TestOwnerIsWokenWhenAChildThatTheInformerNeverShowedIsGone(t *testing.T) {
	t.Parallel()
	r := newRig(t).build()
	r.startWidgets(&controllerruntime.OwnWrites{})
	r.network.hold("configmaps")
	widget := r.addWidget(r.namespace, "a", 1)
	r.awaitReady(widget)
	r.ok(stranger.Delete(r.ctx, &r.children(widget)[0]))
	r.network.cut()
	r.await("another child", func() bool { return len(r.children(widget)) == 1 })
}

func TestWriteThatAWebhookAddsToIsDelivered(t *testing.T) {
	t.Parallel()
	l := newRig(t).build().start().listen(&corev1.ConfigMap{})
	harness.MutatingWebhook(t, server, "configmaps", harness.InNamespace(l.namespace), func(obj *corev1.ConfigMap) error {
		if value := obj.Data["ours"]; value != "quiet" {
			obj.Data["theirs"] = value
		}
		return nil
	})
	obj := l.configMap("a")
	set := func(value string) *corev1.ConfigMap {
		metav1.SetMetaDataLabel(&obj.ObjectMeta, "ours", value)
		obj.Data["ours"] = value
		return obj
	}
	obj.Data = map[string]string{}
	l.ok(l.c.Create(l.ours, set("created")))
	l.ok(l.c.Update(l.ours, set("updated")))
	locked := client.MergeFromWithOptions(obj.DeepCopy(), client.MergeFromWithOptimisticLock{})
	l.ok(l.c.Patch(l.ours, set("locked"), locked))
	plain := client.MergeFrom(obj.DeepCopy())
	l.ok(l.c.Patch(l.ours, set("patched"), plain))
	l.ok(l.apply(map[string]string{"ours": "applied"}))
	l.expect(5, "create", "update", "update", "update", "update")

	t.Log("A write that it leaves alone is still skipped.")
	l.has(l.c, obj)
	l.ok(l.c.Update(l.ours, set("quiet")))
	locked = client.MergeFromWithOptions(obj.DeepCopy(), client.MergeFromWithOptimisticLock{})
	obj.Labels = nil
	l.ok(l.c.Patch(l.ours, obj, locked))
	l.expect(7, "create", "update", "update", "update", "update")
}

func TestOurWritesToACustomResourceAndItsStatusAreSkipped(t *testing.T) {
	t.Parallel()
	l := newRig(t).build().start().listen(&Widget{})
	widget := &Widget{ObjectMeta: l.meta("a")}
	l.ok(l.c.Create(l.ours, widget))
	for i := range 2 {
		widget.Spec.Replicas = i + 1
		l.ok(l.c.Update(l.ours, widget))
		widget.Status = widget.Spec
		l.ok(l.c.Status().Update(l.ours, widget))
	}
	l.expect(5)
}

func TestReconcilerThatAddsAFinalizerAndReturnsIsWokenAgain(t *testing.T) {
	t.Parallel()
	r, own := newRig(t).build(), &controllerruntime.OwnWrites{}
	rest := &widgetController{Client: r.c}
	r.ok(builder.ControllerManagedBy(r.mgr).For(&Widget{}).WithEventFilter(own.Skip()).Complete(own.Track(
		reconcile.AsReconciler(r.c, finalizerFirst{rest}))))
	r.start()
	r.awaitReady(r.addWidget(r.namespace, "a", 1))
}

type finalizerFirst struct{ *widgetController }

func (c finalizerFirst) Reconcile(ctx context.Context, widget *Widget) (reconcile.Result, error) {
	if controllerutil.AddFinalizer(widget, "example.com/hold") {
		return reconcile.Result{}, c.Update(ctx, widget)
	}
	return c.widgetController.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(widget)})
}
