package adapter

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/test/harness"
)

func TestCommonWritesCostNoFurtherRequestAndReadsAreCopies(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.ConfigMap{})
	r.network.hold("")
	r.recorder.Reset()
	written := r.configMap("")
	written.GenerateName, written.Data = "a-", map[string]string{"k": "\u0085\x7f😀"}
	r.ok(r.c.Create(r.ctx, written))
	written.Data["k"] = "changed by the writer"
	for range 2 {
		read := r.configMap(written.Name)
		if !r.has(r.c, read) || read.Data["k"] != "\u0085\x7f😀" {
			t.Fatalf("read %q", read.Data)
		}
		read.Data["k"] = "changed by a reader"
	}
	r.ok(r.c.Update(r.ctx, written))
	r.ok(r.c.Patch(r.ctx, written, merge(`{"data":{"k":"patched"}}`)))
	r.ok(r.c.Apply(r.ctx, corev1ac.ConfigMap(written.Name, r.namespace).WithData(map[string]string{"a": "applied"}), client.FieldOwner("test")))
	if !r.has(r.c, written) || written.Data["a"] != "applied" || controllerruntime.CacheStats(r.mgr)().Recorded != 1 {
		t.Errorf("read %q, with %+v", written.Data, controllerruntime.CacheStats(r.mgr)())
	}
	r.ok(r.c.Delete(r.ctx, r.configMap(written.Name)))
	if requests := r.recorder.Requests(); r.has(r.c, written) || len(requests.Writes()) != 5 || len(requests.LiveReads()) > 0 {
		t.Errorf("want the object gone after five writes and no read, got:%s", requests)
	}
}

// The informer is handed a stranger's create only after our write has ended that object's time in the cache.
func TestObjectThatWeRemovedUnseenNeverShows(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*rig, client.Object) error{
		"deleted": func(r *rig, obj client.Object) error { return r.c.Delete(r.ctx, obj) },
		"deselected": func(r *rig, obj client.Object) error {
			return r.c.Patch(r.ctx, obj, merge(`{"metadata":{"labels":null}}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.options.Cache.DefaultLabelSelector = cached.AsSelector()
			r.build().start(&corev1.ConfigMap{})
			r.network.hold("")
			for _, name := range []string{"removed", "shown"} {
				obj := r.configMap(name)
				obj.Labels = cached
				r.ok(stranger.Create(r.ctx, obj))
			}
			r.ok(stranger.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: stopWord, Labels: cached}}))
			r.ok(remove(r, r.configMap("removed")))
			r.network.release()
			r.await("the informer", func() bool { return r.has(r.c, r.configMap("shown")) })
			if r.has(r.c, r.configMap("removed")) {
				t.Error("a read is older than our write")
			}
		})
	}
}

func TestDeletedNamespaceShowsAsTerminatingInEachForm(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	objects := inEachForm(corev1.SchemeGroupVersion.WithKind("Namespace"), client.ObjectKey{Name: r.other})
	r.build().start(objects...)
	r.await("the namespace", func() bool { return r.has(r.c, objects[0]) })
	r.network.hold("")
	r.ok(r.c.Delete(r.ctx, objects[0]))
	for _, obj := range objects {
		if !r.has(r.c, obj) || obj.GetDeletionTimestamp() == nil || len(obj.GetFinalizers()) > 0 {
			t.Errorf("%T is missing or wrong: %v", obj, obj)
		}
	}
	namespace := objects[0].(*corev1.Namespace)
	namespace.Spec.Finalizers = nil
	r.ok(r.c.SubResource("finalize").Update(r.ctx, namespace))
	for _, obj := range objects {
		if r.has(r.c, obj) != r.has(stranger, obj) {
			t.Errorf("%T and the server disagree on whether the finalized namespace exists", obj)
		}
	}
}

func TestWriteInAnotherVersionOfTheAPIShows(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&Widget{})
	r.network.hold("")
	v2 := untyped.object(widgetKind.GroupKind().WithVersion("v2"), client.ObjectKey{Namespace: r.namespace, Name: "a"})
	r.ok(r.c.Create(r.ctx, v2))
	if v1 := (&Widget{ObjectMeta: r.meta("a")}); !r.has(r.c, v1) || v1.UID != v2.GetUID() {
		t.Errorf("read %+v", v1)
	}
}

func TestCreateThatIsNamedOnItsWayShows(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.ConfigMap{})
	r.network.hold("")
	r.network.setMeddler(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPost { // As a mutating webhook may.
			const named = `{"metadata":{"name":"chosen"}}`
			req.Header.Set("Content-Type", runtime.ContentTypeJSON)
			req.Body, req.ContentLength = io.NopCloser(strings.NewReader(named)), int64(len(named))
		}
		return next.RoundTrip(req)
	})
	r.ok(r.c.Create(r.ctx, r.configMap("")))
	if !r.has(r.c, r.configMap("chosen")) {
		t.Error("the write does not show")
	}
}

func TestWritesShowInAnInformerThatReplacesARemovedOne(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.ConfigMap{})
	r.network.hold("")
	r.ok(r.c.Create(r.ctx, r.configMap("before")))
	r.ok(r.mgr.GetCache().RemoveInformer(r.ctx, &corev1.ConfigMap{}))
	r.await("the end of the write", func() bool { return controllerruntime.CacheStats(r.mgr)().Recorded == 0 })
	r.network.release()
	before := r.has(r.c, r.configMap("before"))
	r.network.hold("")
	r.ok(r.c.Create(r.ctx, r.configMap("after")))
	if after, stats := r.has(r.c, r.configMap("after")), controllerruntime.CacheStats(r.mgr)(); !before || !after || stats.Recorded != 1 {
		t.Errorf("the writes before and after show: %v and %v, with %+v", before, after, stats)
	}
}

func TestWriteOutsideAFieldSelectorDoesNotShow(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Cache.DefaultFieldSelector = fields.OneTermEqualSelector("type", "example.com/ours")
	r.build().start(&corev1.Secret{})
	r.network.hold("")
	for name, cached := range map[string]bool{"ours": true, "theirs": false} {
		secret := &corev1.Secret{ObjectMeta: r.meta(name), Type: corev1.SecretType("example.com/" + name)}
		r.ok(r.c.Create(r.ctx, secret))
		if r.has(r.c, secret) != cached {
			t.Errorf("%s is in the cache: %v", name, !cached)
		}
	}
}

func TestInformerThatStartsAfterAWriteDoesNotAskForAStaleList(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start()
	r.network.setMeddler(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch query := req.URL.Query(); {
		case query.Has("sendInitialEvents"):
			return nil, errors.New("this server does not stream lists")
		case query.Get("resourceVersion") == "0":
			t.Errorf("%s may be answered without our write", req.URL)
		}
		return next.RoundTrip(req)
	})
	r.ok(r.c.Create(r.ctx, r.configMap("early")))
	if !r.has(r.c, r.configMap("early")) {
		t.Error("the write does not show")
	}
}

func TestUpdateWhoseAnswerIsLostShows(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.ConfigMap{})
	r.network.hold("")
	obj := r.configMap("a")
	r.ok(r.c.Create(r.ctx, obj))
	r.network.setMeddler(loseAnswer(http.MethodPatch))
	r.refused(r.c.Patch(r.ctx, obj, merge(`{"data":{"k":"v"}}`)), errLost.Error())
	if !r.has(r.c, obj) || obj.Data["k"] != "v" {
		t.Errorf("read %q", obj.Data)
	}
}

func TestHostsOwnAssumeCacheSeesTheInformerAsItIs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Cache.DefaultNamespaces = nil
	r.build().start(&corev1.ConfigMap{})
	informer, err := r.mgr.GetCache().GetInformer(r.ctx, &corev1.ConfigMap{})
	r.ok(err)
	maps, err := assumecache.New[*corev1.ConfigMap](informer, assumecache.Options{})
	r.ok(err)
	defer maps.Close()
	r.network.hold("")
	obj := r.configMap("a")
	r.ok(r.c.Create(r.ctx, obj))
	if _, err := maps.Observed(toolscache.MetaObjectToName(obj)); err == nil || !r.has(r.c, obj) {
		t.Error("want the write to show in the client alone")
	}
}

func TestWebhookAndServerNameAGeneratedObject(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.ConfigMap{})
	harness.MutatingWebhook(t, server, "configmaps", harness.InNamespace(r.namespace), func(obj *corev1.ConfigMap) error {
		obj.GenerateName = "theirs-"
		return nil
	})
	r.network.hold("")
	obj := r.generated("ours-")
	if r.ok(r.c.Create(r.ctx, obj)); !strings.HasPrefix(obj.Name, "theirs-") || !r.has(r.c, obj) {
		t.Errorf("%q has the wrong prefix, or does not show", obj.Name)
	}
}

func TestBytesThatAreNotUTF8SurviveWritesInEachForm(t *testing.T) {
	t.Parallel()
	const data = "\xff\xfe"
	r := newRig(t).build().start(&corev1.ConfigMap{})
	r.network.hold("")
	obj := r.generated("a-")
	obj.Data = map[string]string{"k": data}
	r.ok(r.c.Create(r.ctx, obj))
	for _, f := range forms {
		// The server itself replaces such bytes in a plain merge patch.
		patch := client.RawPatch(types.StrategicMergePatchType, []byte(`{"metadata":{"labels":{"patched":"`+string(f)+`"}}}`))
		r.ok(r.c.Patch(r.ctx, f.object(configMapKind, client.ObjectKeyFromObject(obj)), patch))
		r.has(r.c, obj)
		for _, value := range []string{"1", "2"} {
			obj.Labels["updated"] = value
			r.ok(r.c.Update(r.ctx, obj))
		}
		if stored := r.configMap(obj.Name); !r.has(stranger, stored) || stored.Data["k"] != data {
			t.Fatalf("after a patch in %s form and two updates, the server has %q", f, stored.Data)
		}
	}
}
