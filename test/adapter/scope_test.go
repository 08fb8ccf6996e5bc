package adapter

import (
	"net/http"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tandem/tandem/adapters/controllerruntime"
)

var cached = labels.Set{"cached": "yes"}

func (r *rig) labelled(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name, Labels: cached}}
}

func TestObjectOutsideTheSelectorReachesNoTransformAndNoIndex(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	relyOnSelector := func(obj client.Object) []string {
		if obj.GetLabels()["cached"] != "yes" {
			t.Errorf("was given %s, which is outside the selector", obj.GetName())
		}
		return []string{"all"}
	}
	r.options.Cache.DefaultLabelSelector = cached.AsSelector()
	r.options.Cache.DefaultTransform = func(item any) (any, error) { relyOnSelector(item.(client.Object)); return item, nil }
	r.ok(r.build().mgr.GetFieldIndexer().IndexField(r.ctx, &corev1.ConfigMap{}, "index", relyOnSelector))
	r.start(&corev1.ConfigMap{})
	r.network.hold("")
	r.ok(r.c.Create(r.ctx, r.configMap("outside")))
	r.ok(r.c.Create(r.ctx, r.labelled("leaves")))
	before := r.count(r.c, client.MatchingFields{"index": "all"})
	r.ok(r.c.Patch(r.ctx, r.configMap("leaves"), merge(`{"metadata":{"labels":null}}`)))
	if after := r.count(r.c, client.MatchingFields{"index": "all"}); before != 1 || after != 0 {
		t.Errorf("listed %d objects and then %d, want 1 and 0", before, after)
	}
}

// It is not parallel, since it measures the heap.
func TestObjectsOutsideTheSelectorAreNotKept(t *testing.T) {
	const count, size = 30, 300 << 10
	r := newRig(t)
	r.options.Cache.DefaultLabelSelector = cached.AsSelector()
	r.build().start(&corev1.Secret{})
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The first only moves what pools hold aside.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for range count {
		r.ok(r.c.Create(r.ctx, &corev1.Secret{ObjectMeta: r.generated("a-").ObjectMeta, Data: map[string][]byte{"k": make([]byte, size)}}))
	}
	if kept := heap() - before; kept > count*size/3 {
		t.Errorf("%d bytes of %d are kept", kept, count*size)
	}
}

func TestObjectThatWeDeletedStaysGoneWhileItLeavesTheSelectorAndComesBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Cache.DefaultLabelSelector = cached.AsSelector()
	r.ok(stranger.Create(r.ctx, r.labelled("a")))
	r.build().start(&corev1.ConfigMap{})
	added := r.countAdds(&corev1.ConfigMap{})
	r.network.hold("")
	r.ok(stranger.Patch(r.ctx, r.configMap("a"), merge(`{"metadata":{"labels":null}}`)))
	r.ok(stranger.Create(r.ctx, r.labelled(pauseWord)))
	r.ok(stranger.Patch(r.ctx, r.configMap("a"), merge(`{"metadata":{"labels":{"cached":"yes"}}}`)))
	r.ok(stranger.Create(r.ctx, r.labelled(stopWord)))
	r.recorder.Reset()
	r.ok(r.c.Delete(r.ctx, r.configMap("a")))

	r.network.release()
	r.await("the informer to drop the object", func() bool { return controllerruntime.CacheStats(r.mgr)().Recorded == 0 })
	r.network.resume()
	r.await("the informer to have it again", func() bool { return added.Load() == 3 })
	if r.has(r.c, r.configMap("a")) || len(r.recorder.Requests()) != 1 {
		t.Errorf("want the object gone at the cost of its delete, got:%s", r.recorder.Requests())
	}
}

func TestPodThatLeavesTheSelectorOfOurDeleteAllShowsAsTerminating(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.Pod{})
	pod := &corev1.Pod{ObjectMeta: r.meta("a"), Spec: corev1.PodSpec{
		NodeName: "node", TerminationGracePeriodSeconds: new(int64(3600)), Containers: []corev1.Container{{Name: "main", Image: "none"}},
	}}
	r.network.hold("")
	r.ok(r.c.Create(r.ctx, pod))
	r.network.setMeddler(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodDelete {
			defer func() { r.ok(stranger.Status().Patch(r.ctx, pod, merge(`{"status":{"phase":"Running"}}`))) }()
		}
		return next.RoundTrip(req)
	})
	r.ok(r.c.DeleteAllOf(r.ctx, &corev1.Pod{}, client.InNamespace(r.namespace), client.MatchingFields{"status.phase": "Pending"}))
	if !r.has(r.c, pod) || pod.DeletionTimestamp == nil {
		t.Fatal("the pod is missing, or is not terminating")
	}
	r.network.release()
	r.ok(stranger.Status().Patch(r.ctx, pod, merge(`{"status":{"message":"later"}}`)))
	r.await("the later event", func() bool {
		read := &corev1.Pod{ObjectMeta: r.meta("a")}
		return r.has(r.c, read) && read.Status.Message == "later"
	})
}

// The server selects events by "source", which is no path of a string in them.
func TestServerJudgesAFieldSelectorThatAnAnswerDoesNotSettle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Cache.DefaultFieldSelector = fields.OneTermEqualSelector("source", "ours")
	r.build().start(&corev1.Event{})
	r.network.hold("")
	for name, shows := range map[string]bool{"ours": true, "theirs": false} {
		event := &corev1.Event{ObjectMeta: r.meta(name), InvolvedObject: corev1.ObjectReference{Namespace: r.namespace}, ReportingController: name}
		if r.ok(r.c.Create(r.ctx, event)); r.has(r.c, event) != shows {
			t.Errorf("%s is in the cache: %v", name, !shows)
		}
	}
}

func TestWritesShowUnderATransformThatDropsVersionAndUID(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Cache.DefaultTransform = func(item any) (any, error) {
		item.(client.Object).SetResourceVersion("")
		item.(client.Object).SetUID("")
		return item, nil
	}
	r.build().start(&corev1.ConfigMap{})
	r.network.hold("")
	obj := r.configMap("a")
	r.ok(r.c.Create(r.ctx, obj))
	r.ok(r.c.Patch(r.ctx, obj, merge(`{"data":{"k":"ours"}}`)))
	if read := r.configMap("a"); !r.has(r.c, read) || read.Data["k"] != "ours" || read.ResourceVersion != "" {
		t.Errorf("read %+v", read)
	}
	r.network.release()
	r.ok(stranger.Patch(r.ctx, obj, merge(`{"data":{"k":"theirs"}}`)))
	r.await("the stranger's change", func() bool { return r.has(r.c, obj) && obj.Data["k"] == "theirs" })
	r.network.hold("")
	if r.ok(r.c.Delete(r.ctx, obj)); r.has(r.c, obj) {
		t.Error("the delete does not show")
	}
}
