package contract

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func (w *world) list(opts metav1.ListOptions) (names []string, meta metav1.ListMeta) {
	w.Helper()
	list, err := w.client.CoreV1().PersistentVolumeClaims(w.namespace).List(w.ctx, opts)
	w.ok(err)
	for _, c := range list.Items {
		names = append(names, c.Name)
	}
	return names, list.ListMeta
}

func labelled(c *claim) { c.Labels = map[string]string{"a": "b"} }

var readCases = []behaviour{
	{"a list is sorted and selected", func(w *world) {
		w.addClaim("c", labelled)
		w.addClaim("a", labelled)
		w.addClaim("b")
		for _, tc := range []struct {
			labels, fields string
			want           []string
		}{
			{"", "", []string{"a", "b", "c"}},
			{"a=b", "", []string{"a", "c"}},
			{"!a", "", []string{"b"}},
			{"", "metadata.name=b", []string{"b"}},
			{"a", "metadata.name!=a", []string{"c"}},
			{"", "metadata.name=d", nil},
		} {
			got, _ := w.list(metav1.ListOptions{LabelSelector: tc.labels, FieldSelector: tc.fields})
			same(w, tc.labels+" "+tc.fields, got, tc.want)
		}
		everywhere := w.client.CoreV1().PersistentVolumeClaims("")
		all, err := everywhere.List(w.ctx, metav1.ListOptions{FieldSelector: "metadata.namespace=" + w.namespace})
		w.ok(err)
		same(w, "claims selected by namespace", len(all.Items), 3)
		for _, bad := range []metav1.ListOptions{{FieldSelector: "spec.volumeName=a"}, {LabelSelector: "a in"}} {
			w.refused(bad.String(), failure(everywhere.List(w.ctx, bad)), metav1.StatusReasonBadRequest)
		}
	}},
	{"pods and Events have fields of their own", func(w *world) {
		w.addPod("placed", "node", using("db"))
		w.addPod("unplaced", "", using("db"))
		pods, err := w.client.CoreV1().Pods(w.namespace).List(w.ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=node,status.phase=Pending"})
		w.ok(err)
		same(w, "pods", len(pods.Items), 1)

		client := w.client.CoreV1().Events(w.namespace)
		for _, kind := range []string{corev1.EventTypeNormal, corev1.EventTypeWarning} {
			w.ok(failure(client.Create(w.ctx, &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{GenerateName: "event-"}, Type: kind,
				InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: w.namespace, Name: "db"},
			}, metav1.CreateOptions{})))
		}
		events, err := client.List(w.ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.kind=PersistentVolumeClaim"})
		w.ok(err)
		same(w, "Events", len(events.Items), 1)
	}},
	{"the pages of a list show one moment", func(w *world) {
		for _, name := range []string{"a", "b", "d"} {
			w.addClaim(name)
		}
		names, first := w.list(metav1.ListOptions{Limit: 2})
		same(w, "the first page", names, []string{"a", "b"})
		w.addClaim("c")
		w.claims.delete("d")
		w.claims.awaitGone("d")
		names, second := w.list(metav1.ListOptions{Limit: 2, Continue: first.Continue})
		same(w, "the second page", names, []string{"d"})
		same(w, "its version", second.ResourceVersion, first.ResourceVersion)
		same(w, "its token", second.Continue, "")
	}},
	{"a watch resumes where a list ended", func(w *world) {
		w.addClaim("before")
		_, listed := w.list(metav1.ListOptions{})
		between := w.addClaim("between")
		next := w.claims.watch(metav1.ListOptions{ResourceVersion: listed.ResourceVersion})
		after := w.addClaim("after")
		for _, want := range []*claim{between, after} {
			kind, got := next()
			same(w, "event", kind, watch.Added)
			same(w, "object", got, want)
		}
	}},
	{"a watch with no version starts with what exists", func(w *world) {
		w.addClaim("db")
		want := w.claims.patch("db", labelPatch)
		kind, got := w.claims.watch(metav1.ListOptions{})()
		same(w, "event", kind, watch.Added)
		same(w, "object", got, want)
	}},
	{"objects enter and leave a watch's selection", func(w *world) {
		next := w.claims.watch(metav1.ListOptions{LabelSelector: "a=b", ResourceVersion: w.addClaim("db").ResourceVersion})
		w.addClaim("unselected")
		for _, step := range []struct {
			patch string
			want  watch.EventType
		}{
			{labelPatch, watch.Added},
			{`{"metadata":{"labels":{"c":"d"}}}`, watch.Modified},
			{`{"metadata":{"labels":null}}`, watch.Deleted},
		} {
			written := w.claims.patch("db", step.patch)
			kind, got := next()
			same(w, "event", kind, step.want)
			same(w, "its version", got.ResourceVersion, written.ResourceVersion)
			same(w, "its label", got.Labels["a"], "b")
		}
	}},
}
