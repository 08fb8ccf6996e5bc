package fakecluster

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// kind is what sets one resource apart from the others.
type kind struct {
	name       string
	namespaced bool
	// empty is nil for the kinds that are plainly stored.
	empty      Object
	validName  validation.ValidateNameFunc
	initialize func(*Cluster, Object)
	// fields are those that selectors may name, beside name and namespace.
	fields map[string]func(Object) string
}

func kindOf(resource schema.GroupVersionResource) kind {
	k := kind{name: resource.Resource, validName: validation.NameIsDNSSubdomain}
	switch resource {
	case corev1.SchemeGroupVersion.WithResource(Claims):
		k.name, k.empty, k.namespaced = "PersistentVolumeClaim", &corev1.PersistentVolumeClaim{}, true
		k.initialize = func(c *Cluster, obj Object) { c.initializeClaim(obj.(*corev1.PersistentVolumeClaim)) }
	case corev1.SchemeGroupVersion.WithResource(Volumes):
		k.name, k.empty = "PersistentVolume", &corev1.PersistentVolume{}
		k.initialize = func(_ *Cluster, obj Object) { initializeVolume(obj.(*corev1.PersistentVolume)) }
	case storagev1.SchemeGroupVersion.WithResource(Classes):
		k.name, k.empty = "StorageClass", &storagev1.StorageClass{}
	case corev1.SchemeGroupVersion.WithResource(Namespaces):
		k.name, k.empty, k.validName = "Namespace", &corev1.Namespace{}, validation.ValidateNamespaceName
		k.initialize = func(_ *Cluster, obj Object) { initializeNamespace(obj.(*corev1.Namespace)) }
		k.fields = map[string]func(Object) string{
			"status.phase": func(obj Object) string { return string(obj.(*corev1.Namespace).Status.Phase) },
		}
	case corev1.SchemeGroupVersion.WithResource(Nodes):
		k.name, k.empty = "Node", &corev1.Node{}
		k.fields = map[string]func(Object) string{
			"spec.unschedulable": func(obj Object) string { return strconv.FormatBool(obj.(*corev1.Node).Spec.Unschedulable) },
		}
	case corev1.SchemeGroupVersion.WithResource(Pods):
		k.name, k.empty, k.namespaced = "Pod", &corev1.Pod{}, true
		k.initialize = func(_ *Cluster, obj Object) { obj.(*corev1.Pod).Status = corev1.PodStatus{Phase: corev1.PodPending} }
		k.fields = map[string]func(Object) string{
			"spec.nodeName": func(obj Object) string { return obj.(*corev1.Pod).Spec.NodeName },
			"status.phase":  func(obj Object) string { return string(obj.(*corev1.Pod).Status.Phase) },
		}
	case corev1.SchemeGroupVersion.WithResource(Events):
		k.name, k.empty, k.namespaced, k.validName, k.fields = "Event", &corev1.Event{}, true, anyName, eventFields()
	case SnapshotAPI.WithResource(Snapshots):
		k.name, k.empty, k.namespaced = "VolumeSnapshot", &VolumeSnapshot{}, true
		k.initialize = func(_ *Cluster, obj Object) { obj.(*VolumeSnapshot).Status = SnapshotStatus{} }
	case SnapshotAPI.WithResource(Contents):
		k.name, k.empty = "VolumeSnapshotContent", &Content{}
		k.initialize = func(_ *Cluster, obj Object) { obj.(*Content).Status = ContentStatus{} }
	case SnapshotAPI.WithResource(SnapshotClasses):
		k.name, k.empty = "VolumeSnapshotClass", &SnapshotClass{}
	default:
		k.validName = anyName
	}
	return k
}

func anyName(string, bool) []string { return nil }

func eventFields() map[string]func(Object) string {
	about := func(obj Object) *corev1.ObjectReference { return &obj.(*corev1.Event).InvolvedObject }
	return map[string]func(Object) string{
		"involvedObject.apiVersion": func(obj Object) string { return about(obj).APIVersion },
		"involvedObject.kind":       func(obj Object) string { return about(obj).Kind },
		"involvedObject.namespace":  func(obj Object) string { return about(obj).Namespace },
		"involvedObject.name":       func(obj Object) string { return about(obj).Name },
		"involvedObject.uid":        func(obj Object) string { return string(about(obj).UID) },
		"reason":                    func(obj Object) string { return obj.(*corev1.Event).Reason },
		"reportingComponent":        func(obj Object) string { return obj.(*corev1.Event).ReportingController },
		"source":                    func(obj Object) string { return obj.(*corev1.Event).Source.Component },
		"type":                      func(obj Object) string { return obj.(*corev1.Event).Type },
	}
}

// field returns nil if selectors may not name the field.
func (k kind) field(name string) func(Object) string {
	switch name {
	case "metadata.name":
		return Object.GetName
	case "metadata.namespace":
		return Object.GetNamespace
	}
	return k.fields[name]
}

// setDefaults fills in what every write may leave out.
func setDefaults(obj Object) {
	switch obj := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		setDefault(&obj.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
		if obj.Status.Phase == "" {
			obj.Status.Phase = corev1.ClaimPending
		}
	case *corev1.PersistentVolume:
		setDefault(&obj.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
		if obj.Spec.PersistentVolumeReclaimPolicy == "" {
			obj.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		}
		if obj.Spec.HostPath != nil {
			setDefault(&obj.Spec.HostPath.Type, corev1.HostPathUnset)
		}
	case *storagev1.StorageClass:
		setDefault(&obj.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		setDefault(&obj.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&obj.ObjectMeta, corev1.LabelMetadataName, obj.Name)
	}
}

func setDefault[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

// check validates a new object, if old is nil, or a change.
func (k kind) check(obj, old Object) field.ErrorList {
	errs := k.checkMetadata(obj, old)
	switch obj := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		errs = append(errs, checkClaim(obj)...)
		if old != nil {
			errs = append(errs, checkClaimChange(obj, old.(*corev1.PersistentVolumeClaim))...)
		}
	case *corev1.PersistentVolume:
		errs = append(errs, checkVolume(obj)...)
		if old != nil {
			errs = append(errs, checkVolumeChange(obj, old.(*corev1.PersistentVolume))...)
		}
	case *storagev1.StorageClass:
		old, _ := old.(*storagev1.StorageClass)
		errs = append(errs, checkClass(obj, old)...)
	}
	return errs
}

func (k kind) checkMetadata(obj, old Object) field.ErrorList {
	path := field.NewPath("metadata")
	namespaced := k.namespaced || k.empty == nil && obj.GetNamespace() != ""
	errs := validation.ValidateObjectMetaAccessor(obj, namespaced, k.validName, path)
	standard := []string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	for i, name := range obj.GetFinalizers() {
		if !strings.Contains(name, "/") && !slices.Contains(standard, name) {
			errs = append(errs, field.Invalid(path.Child("finalizers").Index(i), name,
				"name is neither a standard finalizer name nor is it fully qualified"))
		}
	}
	if old == nil {
		return errs
	}
	if old.GetDeletionTimestamp() != nil {
		errs = append(errs, validation.ValidateNoNewFinalizers(obj.GetFinalizers(), old.GetFinalizers(), path.Child("finalizers"))...)
	}
	return slices.Concat(errs,
		validation.ValidateImmutableField(obj.GetUID(), old.GetUID(), path.Child("uid")),
		validation.ValidateImmutableField(obj.GetDeletionTimestamp(), old.GetDeletionTimestamp(), path.Child("deletionTimestamp")),
		validation.ValidateImmutableField(obj.GetDeletionGracePeriodSeconds(), old.GetDeletionGracePeriodSeconds(),
			path.Child("deletionGracePeriodSeconds")))
}

func checkClass(class, old *storagev1.StorageClass) field.ErrorList {
	if class.Provisioner == "" {
		return field.ErrorList{field.Required(field.NewPath("provisioner"), "")}
	}
	if old == nil {
		return nil
	}
	errs := slices.Concat(
		validation.ValidateImmutableField(class.Provisioner, old.Provisioner, field.NewPath("provisioner")),
		validation.ValidateImmutableField(class.ReclaimPolicy, old.ReclaimPolicy, field.NewPath("reclaimPolicy")),
		validation.ValidateImmutableField(class.VolumeBindingMode, old.VolumeBindingMode, field.NewPath("volumeBindingMode")))
	if !maps.Equal(class.Parameters, old.Parameters) {
		errs = append(errs, field.Forbidden(field.NewPath("parameters"), "updates to parameters are forbidden"))
	}
	return errs
}
