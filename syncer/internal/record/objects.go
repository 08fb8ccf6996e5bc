package record

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// Terminating reports whether an object has been deleted, and is held by a finalizer.
func Terminating(obj metav1.Object) bool { return obj.GetDeletionTimestamp() != nil }

// Sorted returns objects in the order of their namespaces and names.
func Sorted[T metav1.Object](objs map[cache.ObjectName]T) []T {
	return slices.SortedFunc(maps.Values(objs), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// Keeps reports whether a volume's data is to outlive its claim. It treats Recycle like Retain: a stand-in cannot be
// scrubbed, and in doubt the data stays.
func Keeps(volume *pv) bool {
	return volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete
}

// Retained reports whether a volume's policy is Retain.
func Retained(volume *pv) bool {
	return volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// Released reports whether the binder has found the claim of a volume gone. The phase lags behind an edit of the claimRef.
func Released(volume *pv) bool {
	ref, phase := volume.Spec.ClaimRef, volume.Status.Phase
	return ref != nil && ref.UID != "" && (phase == corev1.VolumeReleased || phase == corev1.VolumeFailed)
}

// AttributeClassOf returns the VolumeAttributesClass that a claim asks for, or "".
func AttributeClassOf(spec *corev1.PersistentVolumeClaimSpec) string {
	return ptr.Deref(spec.VolumeAttributesClassName, "")
}

// SetFinalizer adds or removes a finalizer.
func SetFinalizer(meta *metav1.ObjectMeta, name string, present bool) {
	if !present {
		meta.Finalizers = slices.DeleteFunc(meta.Finalizers, func(other string) bool { return other == name })
	} else if !slices.Contains(meta.Finalizers, name) {
		meta.Finalizers = append(meta.Finalizers, name)
	}
}

// Verb is a kind of write. A plan chooses it, and package driver carries it out.
type Verb uint8

// The verbs.
const (
	Create Verb = iota + 1
	// Ensure creates an object that several workers may want at once, unless the cache has it.
	Ensure
	Patch
	PatchStatus
	// PatchAndWake is a patch whose watch event is needed, as when it may remove the object.
	PatchAndWake
	Delete
)

// Patchable is a pointer to an API object.
type Patchable[T any] interface {
	metav1.Object
	metav1.ObjectMetaAccessor
	DeepCopy() T
}

// Diff returns the merge patch that makes a change to obj, or "" if it changes nothing. Writes are patches because an
// update would erase what an informer transform dropped, and fields that only a newer server knows.
func Diff[T Patchable[T]](obj T, change func(T)) string {
	encode := func(obj T) []byte {
		// Removing the last key of a map would patch the map away, and with it the keys that a transform hid from us.
		meta := obj.GetObjectMeta().(*metav1.ObjectMeta)
		metav1.SetMetaDataLabel(meta, KeyPrefix, "")
		metav1.SetMetaDataAnnotation(meta, KeyPrefix, "")
		meta.ManagedFields = nil
		text, _ := json.Marshal(obj) // API objects always marshal.
		return text
	}
	after := obj.DeepCopy()
	change(after)
	original := encode(obj.DeepCopy())
	// Its errors are for malformed JSON and for conflicts with a third document, and there is neither.
	patch, _ := jsonmergepatch.CreateThreeWayJSONMergePatch(original, encode(after), original)
	if string(patch) == "{}" {
		return ""
	}
	return string(patch)
}

// NewNamespace describes a lower namespace that the syncer creates.
func NewNamespace(name, owner string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{LabelOwner: owner}}}
}
