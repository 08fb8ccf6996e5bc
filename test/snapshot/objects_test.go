package snapshot

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

type kind struct {
	schema.GroupVersionResource
	name       string
	namespaced bool
}

var (
	groupAPI = schema.GroupVersion{Group: "groupsnapshot.storage.k8s.io", Version: "v1"}

	snapshots       = kind{harness.SnapshotAPI.WithResource("volumesnapshots"), "VolumeSnapshot", true}
	contents        = kind{harness.SnapshotAPI.WithResource("volumesnapshotcontents"), "VolumeSnapshotContent", false}
	snapshotClasses = kind{harness.SnapshotAPI.WithResource("volumesnapshotclasses"), "VolumeSnapshotClass", false}
	groups          = kind{groupAPI.WithResource("volumegroupsnapshots"), "VolumeGroupSnapshot", true}
	groupContents   = kind{groupAPI.WithResource("volumegroupsnapshotcontents"), "VolumeGroupSnapshotContent", false}
	groupClasses    = kind{groupAPI.WithResource("volumegroupsnapshotclasses"), "VolumeGroupSnapshotClass", false}
	storageClasses  = kind{storagev1.SchemeGroupVersion.WithResource("storageclasses"), "StorageClass", false}
	claims          = kind{corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), "PersistentVolumeClaim", true}
	volumes         = kind{corev1.SchemeGroupVersion.WithResource("persistentvolumes"), "PersistentVolume", false}
	pods            = kind{corev1.SchemeGroupVersion.WithResource("pods"), "Pod", true}
	namespaces      = kind{corev1.SchemeGroupVersion.WithResource("namespaces"), "Namespace", false}
)

type object struct{ *unstructured.Unstructured }

// text prints the field at a path with dots, or nothing if there is none.
func (o object) text(path string) string {
	if value, found, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...); found {
		return fmt.Sprint(value)
	}
	return ""
}

func (o object) String() string {
	if o.Unstructured == nil {
		return "missing"
	}
	return fmt.Sprint(o.GetName(), o.GetDeletionTimestamp(), o.GetFinalizers(), o.Object["status"], o.Object["spec"], o.GetLabels(), o.GetAnnotations())
}

// side acts as a cluster's administrator in one namespace.
type side struct {
	t *testing.T
	*site
	namespace string
}

func (s side) in(namespace string) side { return side{s.t, s.site, namespace} }

func (s side) withNamespace(name string) side {
	s.t.Helper()
	s.create(namespaces, name, `"spec":{}`)
	return s.in(name)
}

func (s side) client(k kind) dynamic.ResourceInterface {
	if k.namespaced {
		return s.dynamic.Resource(k.GroupVersionResource).Namespace(s.namespace)
	}
	return s.dynamic.Resource(k.GroupVersionResource)
}

// create takes the JSON of the fields after the metadata.
func (s side) create(k kind, name, format string, args ...any) object {
	s.t.Helper()
	var obj unstructured.Unstructured
	must(s.t, obj.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},%s}`, k.GroupVersion(), k.name, name, fmt.Sprintf(format, args...))))
	return s.add(k, &obj)
}

func (s side) add(k kind, obj *unstructured.Unstructured) object {
	s.t.Helper()
	created, err := s.client(k).Create(s.t.Context(), obj, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	must(s.t, err)
	return object{created}
}

// restore creates an object as a backup tool does: with its labels, annotations and finalizers, and without a status.
func (s side) restore(k kind, saved object, name, spec string) object {
	s.t.Helper()
	obj := saved.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "namespace"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	obj.SetName(name)
	delete(obj.Object, "status")
	if spec != "" {
		var parsed unstructured.Unstructured
		must(s.t, parsed.UnmarshalJSON([]byte(`{"kind":"Spec",`+spec+`}`)))
		obj.Object["spec"] = parsed.Object["spec"]
	}
	return s.add(k, obj)
}

func (s side) patch(k kind, name, format string, args ...any) {
	s.t.Helper()
	_, err := s.client(k).Patch(s.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	must(s.t, err)
}

func (s side) await(k kind, name, what string, holds func(object) bool) object {
	s.t.Helper()
	return await(s.t, k.name+" "+name+" "+what, func() (object, error) {
		obj, err := s.client(k).Get(s.t.Context(), name, metav1.GetOptions{})
		return object{obj}, err
	}, holds)
}

// get waits for the object to exist.
func (s side) get(k kind, name string) object {
	s.t.Helper()
	return s.await(k, name, "to exist", func(object) bool { return true })
}

// awaitField waits for a field to contain a text.
func (s side) awaitField(k kind, name, path, text string) object {
	s.t.Helper()
	return s.await(k, name, fmt.Sprintf("to have %q in %s", text, path), func(o object) bool { return strings.Contains(o.text(path), text) })
}

func (s side) list(k kind) (all []object) {
	s.t.Helper()
	list, err := s.client(k).List(s.t.Context(), metav1.ListOptions{})
	must(s.t, err)
	for i := range list.Items {
		if obj := (object{&list.Items[i]}); k != contents || obj.text("spec.volumeSnapshotRef.namespace") == s.namespace {
			all = append(all, obj)
		}
	}
	return all
}

func (s side) awaitCount(k kind, n int) []object {
	s.t.Helper()
	return await(s.t, fmt.Sprint(n, " ", k.Resource), func() ([]object, error) { return s.list(k), nil }, func(all []object) bool { return len(all) == n })
}

func (s side) startDeleting(k kind, name string) {
	s.t.Helper()
	must(s.t, s.client(k).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

// remove waits until the object has gone, or another has its name.
func (s side) remove(k kind, name string) {
	s.t.Helper()
	uid := s.get(k, name).GetUID()
	s.startDeleting(k, name)
	harness.Eventually(s.t, k.name+" "+name+" to go", func() error {
		obj, err := s.client(k).Get(s.t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && obj.GetUID() != uid {
			return nil
		}
		return errors.Join(fmt.Errorf("it is %v", object{obj}), err)
	})
}

func (s side) awaitDeletion(k kind, name string) {
	s.t.Helper()
	s.await(k, name, "to have a deletion timestamp", func(o object) bool { return o.GetDeletionTimestamp() != nil })
}

func (s side) addSnapshot(name, claim string) object {
	s.t.Helper()
	return s.create(snapshots, name, `"spec":{"volumeSnapshotClassName":%q,"source":{"persistentVolumeClaimName":%q}}`, s.namespace, claim)
}

func (s side) awaitReady(snapshot string) object {
	s.t.Helper()
	return s.awaitField(snapshots, snapshot, "status.readyToUse", "true")
}

func (s side) awaitError(snapshot, text string) object {
	s.t.Helper()
	return s.awaitField(snapshots, snapshot, "status.error.message", text)
}

func (s side) contentOf(snapshot object) object {
	s.t.Helper()
	return s.get(contents, snapshot.text("status.boundVolumeSnapshotContentName"))
}

func (s side) setPolicy(content, policy string) {
	s.t.Helper()
	s.patch(contents, content, `{"spec":{"deletionPolicy":%q}}`, policy)
}

func contentSpec(handle, policy, namespace, snapshot string) string {
	return contentSpecOf(syncer.StandInDriver, handle, policy, namespace, snapshot)
}

func contentSpecOf(driver, handle, policy, namespace, snapshot string) string {
	return fmt.Sprintf(`"spec":{"driver":%q,"deletionPolicy":%q,"source":{"snapshotHandle":%q},"volumeSnapshotRef":{"namespace":%q,"name":%q}}`,
		driver, policy, handle, namespace, snapshot)
}

func snapshotSpec(content string) string {
	return fmt.Sprintf(`"spec":{"source":{"volumeSnapshotContentName":%q}}`, content)
}

// bringBack makes a snapshot, and a content with a handle, whose name it returns.
func (s side) bringBack(snapshot, handle, policy string) (content string) {
	s.t.Helper()
	content = s.namespace + "-" + snapshot
	s.create(contents, content, "%s", contentSpec(handle, policy, s.namespace, snapshot))
	s.create(snapshots, snapshot, "%s", snapshotSpec(content))
	return content
}
