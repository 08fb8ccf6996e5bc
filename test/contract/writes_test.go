package contract

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

const labelPatch = `{"metadata":{"labels":{"a":"b"}}}`

func (w *world) newer(a, b string) bool {
	w.Helper()
	order, err := resourceversion.CompareResourceVersion(a, b)
	w.ok(err)
	return order > 0
}

func code(err error) int {
	var status *apierrors.StatusError
	if !errors.As(err, &status) {
		return 0
	}
	return int(status.ErrStatus.Code)
}

var writeCases = []behaviour{
	{"a create gives identity, and versions rise", func(w *world) {
		first := w.addClaim("db", func(c *claim) { c.UID, c.DeletionTimestamp = "mine", new(metav1.Now()) })
		same(w, "UID is the server's", first.UID != "" && first.UID != "mine", true)
		same(w, "has a creation time", first.CreationTimestamp.IsZero(), false)
		same(w, "deletion time", first.DeletionTimestamp, nil)
		same(w, "what a get returns", w.claims.get("db"), first)
		w.refused("a second create", w.claims.tryCreate(w.newClaim("db")), metav1.StatusReasonAlreadyExists)
		changed := w.claims.patch("db", labelPatch)
		same(w, "the version rose", w.newer(changed.ResourceVersion, first.ResourceVersion), true)

		w.claims.delete("db")
		w.claims.awaitGone("db")
		second := w.addClaim("db")
		same(w, "UID is new", second.UID != first.UID, true)
		same(w, "the version rose again", w.newer(second.ResourceVersion, changed.ResourceVersion), true)
		err := w.claims.tryCreate(w.newClaim("copy", func(c *claim) { c.ResourceVersion = first.ResourceVersion }))
		same(w, "a create with a version", code(err), http.StatusInternalServerError)
	}},
	{"names are generated", func(w *world) {
		generated := func(c *claim) { c.GenerateName = "db-" }
		a, b := w.addClaim("", generated).Name, w.addClaim("", generated).Name
		same(w, a+" and "+b, a != b && strings.HasPrefix(a, "db-") && len(a) == len("db-")+5, true)
	}},
	{"a missing object is NotFound", func(w *world) {
		w.refused("get", failure(w.claims.Get(w.ctx, "db", metav1.GetOptions{})), metav1.StatusReasonNotFound)
		w.refused("update", w.claims.tryUpdate(w.newClaim("db")), metav1.StatusReasonNotFound)
		w.refused("patch", w.claims.tryPatch("db", labelPatch), metav1.StatusReasonNotFound)
		w.refused("delete", w.claims.Delete(w.ctx, "db", metav1.DeleteOptions{}), metav1.StatusReasonNotFound)
		gone := w.addClaim("gone")
		w.claims.delete("gone")
		w.claims.awaitGone("gone")
		w.refused("update with a UID", w.claims.tryUpdate(gone), metav1.StatusReasonNotFound)
	}},
	{"an update checks version and UID", func(w *world) {
		stale := w.addClaim("db")
		other := w.claims.patch("db", labelPatch)
		w.refused("a stale version", w.claims.tryUpdate(stale), metav1.StatusReasonConflict)
		other.UID = "other"
		w.refused("another UID", w.claims.tryUpdate(other), metav1.StatusReasonConflict)
		other.UID, other.Namespace = stale.UID, "default"
		w.refused("another namespace", w.claims.tryUpdate(other), metav1.StatusReasonBadRequest)
		stale.ResourceVersion = ""
		same(w, "labels after an update with no version", w.claims.update(stale).Labels, nil)
	}},
	{"a patch checks version and UID", func(w *world) {
		stale := w.addClaim("db")
		fresh := w.claims.patch("db", labelPatch)
		guarded := func(kind types.PatchType, uid types.UID, version string) error {
			patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":%q}}`, uid, version)
			return failure(w.claims.Patch(w.ctx, "db", kind, patch, metav1.PatchOptions{}))
		}
		for _, kind := range []types.PatchType{types.MergePatchType, types.StrategicMergePatchType} {
			w.refused("a stale version", guarded(kind, fresh.UID, stale.ResourceVersion), metav1.StatusReasonConflict)
			w.refused("another UID", guarded(kind, "other", fresh.ResourceVersion), metav1.StatusReasonInvalid)
			w.refused("both", guarded(kind, "other", stale.ResourceVersion), metav1.StatusReasonConflict)
			w.ok(guarded(kind, fresh.UID, fresh.ResourceVersion))
		}
		w.refused("a new name", w.claims.tryPatch("db", `{"metadata":{"name":"other"}}`), metav1.StatusReasonBadRequest)
		w.refused("broken JSON", w.claims.tryPatch("db", `{`), metav1.StatusReasonBadRequest)
	}},
	{"a JSON patch applies only if its test passes", func(w *world) {
		created := w.addClaim("db")
		patch := func(uid types.UID) (*claim, error) {
			return w.claims.Patch(w.ctx, "db", types.JSONPatchType, fmt.Appendf(nil,
				`[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]`, uid),
				metav1.PatchOptions{})
		}
		same(w, "code", code(failure(patch("other"))), http.StatusUnprocessableEntity)
		w.refused("a failed test", failure(patch("other")), metav1.StatusReasonInvalid)
		same(w, "labels", w.claims.must(patch(created.UID)).Labels, map[string]string{"a": "b"})
	}},
	{"a strategic patch merges lists, and a merge patch replaces them", func(w *world) {
		w.addClaim("db", func(c *claim) { c.Labels = map[string]string{"a": "b", "c": "d"} })
		merged := w.claims.must(w.claims.Patch(w.ctx, "db", types.StrategicMergePatchType,
			[]byte(`{"metadata":{"finalizers":["`+hold+`"]}}`), metav1.PatchOptions{}))
		same(w, "finalizers", merged.Finalizers, []string{hold, claimProtection})
		replaced := w.claims.patch("db", `{"metadata":{"finalizers":["`+claimProtection+`"],"labels":{"a":null}}}`)
		same(w, "finalizers", replaced.Finalizers, []string{claimProtection})
		same(w, "labels", replaced.Labels, map[string]string{"c": "d"})
	}},
	{"a delete checks version and UID", func(w *world) {
		stale := w.addClaim("db")
		w.claims.patch("db", labelPatch)
		w.refused("another UID", w.claims.Delete(w.ctx, "db", *metav1.NewPreconditionDeleteOptions("other")), metav1.StatusReasonConflict)
		w.refused("a stale version", w.claims.Delete(w.ctx, "db", *metav1.NewRVDeletionPrecondition(stale.ResourceVersion)),
			metav1.StatusReasonConflict)
		same(w, "deletion time", w.claims.get("db").DeletionTimestamp, nil)
		w.ok(w.claims.Delete(w.ctx, "db", *metav1.NewPreconditionDeleteOptions(string(stale.UID))))
		w.claims.awaitGone("db")
	}},
	{"a write that changes nothing keeps the version and causes no event", func(w *world) {
		w.addClaim("db")
		last := w.claims.patch("db", labelPatch)
		next := w.claims.watchAfter(last)
		last.Annotations = map[string]string{}
		for _, answer := range []*claim{
			w.claims.update(last),
			w.claims.patch("db", labelPatch),
			w.claims.patch("db", `{"metadata":{"resourceVersion":"`+last.ResourceVersion+`"}}`),
			w.claims.patch("db", `{"status":{"phase":"Pending"}}`, "status"),
		} {
			same(w, "version", answer.ResourceVersion, last.ResourceVersion)
		}
		changed := w.claims.patch("db", `{"metadata":{"labels":null}}`)
		_, seen := next()
		same(w, "the first event", seen.ResourceVersion, changed.ResourceVersion)
	}},
	{"a dry run stores nothing", func(w *world) {
		dry := []string{metav1.DryRunAll}
		w.claims.must(w.claims.Create(w.ctx, w.newClaim("db"), metav1.CreateOptions{DryRun: dry}))
		created := w.addClaim("db")
		patched := w.claims.must(w.claims.Patch(w.ctx, "db", types.MergePatchType, []byte(labelPatch), metav1.PatchOptions{DryRun: dry}))
		same(w, "labels in the answer", len(patched.Labels), 1)
		w.ok(w.claims.Delete(w.ctx, "db", metav1.DeleteOptions{DryRun: dry}))
		same(w, "the claim", w.claims.get("db"), created)
	}},
	{"status is written only through its subresource", func(w *world) {
		c := w.addClaim("db")
		c.Status.Conditions = []corev1.PersistentVolumeClaimCondition{{Type: corev1.PersistentVolumeClaimResizing, Status: "True"}}
		answer := w.claims.update(c)
		same(w, "conditions after an update", len(answer.Status.Conditions), 0)
		c.ResourceVersion, c.Spec.VolumeName = answer.ResourceVersion, "dropped"
		c = w.claims.must(w.client.CoreV1().PersistentVolumeClaims(w.namespace).UpdateStatus(w.ctx, c, metav1.UpdateOptions{}))
		same(w, "conditions after a status update", len(c.Status.Conditions), 1)
		same(w, "volumeName", c.Spec.VolumeName, "")
		same(w, "conditions after a patch", len(w.claims.patch("db", `{"status":{"conditions":null}}`).Status.Conditions), 1)
		same(w, "conditions after a status patch", len(w.claims.patch("db", `{"status":{"conditions":null}}`, "status").Status.Conditions), 0)
	}},
	{"the last finalizer's removal answers with the old version", func(w *world) {
		w.addClaim("db", func(c *claim) { c.Finalizers = []string{hold} })
		w.claims.delete("db")
		held := w.claims.await("db", "to have one finalizer", func(c *claim) bool { return len(c.Finalizers) == 1 })
		same(w, "is terminating", held.DeletionTimestamp != nil, true)
		w.claims.delete("db")
		same(w, "after trying to revive it", w.claims.patch("db", `{"metadata":{"deletionTimestamp":null}}`), held)
		w.refused("a new finalizer", w.claims.tryPatch("db", `{"metadata":{"finalizers":["`+hold+`","example.com/new"]}}`),
			metav1.StatusReasonInvalid)

		next := w.claims.watchAfter(held)
		answer := w.claims.patch("db", `{"metadata":{"finalizers":null}}`)
		same(w, "the answer's version", answer.ResourceVersion, held.ResourceVersion)
		same(w, "the answer's finalizers", answer.Finalizers, nil)
		kind, last := next()
		same(w, "event", kind, watch.Deleted)
		same(w, "the event's finalizers", last.Finalizers, []string{hold})
		same(w, "the event is newer", w.newer(last.ResourceVersion, held.ResourceVersion), true)
	}},
	{"other kinds are stored too", func(w *world) {
		client := w.client.CoreV1().ConfigMaps(w.namespace)
		maps := objects[*corev1.ConfigMap]{client, w}
		created := maps.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}})
		next := maps.watchAfter(created)
		same(w, "data", maps.patch("settings", `{"data":{"a":"b"}}`).Data["a"], "b")
		w.refused("a stale version", maps.tryUpdate(created), metav1.StatusReasonConflict)
		list, err := client.List(w.ctx, metav1.ListOptions{})
		w.ok(err)
		same(w, "items", len(list.Items), 1)
		w.ok(client.DeleteCollection(w.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		for _, want := range []watch.EventType{watch.Modified, watch.Deleted} {
			got, _ := next()
			same(w, "event", got, want)
		}
	}},
}
