package fakecluster

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

const maxDriverNameLength = 63

func (c *Cluster) volume(name string) *corev1.PersistentVolume {
	return stored[*corev1.PersistentVolume](c.volumes, cache.ObjectName{Name: name})
}

func initializeVolume(volume *corev1.PersistentVolume) {
	volume.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumePending, LastPhaseTransitionTime: now()}
	addFinalizer(volume, volumeProtection)
}

func checkVolume(volume *corev1.PersistentVolume) field.ErrorList {
	spec, path := &volume.Spec, field.NewPath("spec")
	errs := slices.Concat(
		checkAccessModes(spec.AccessModes, path.Child("accessModes")),
		checkOptionalName(spec.StorageClassName, path.Child("storageClassName")),
		checkSource(spec, path),
		checkAffinity(spec, path.Child("nodeAffinity")))
	if size := spec.Capacity.Storage(); size.Sign() <= 0 || len(spec.Capacity) != 1 {
		errs = append(errs, field.Invalid(path.Child("capacity"), size.String(), "must hold storage alone, greater than zero"))
	}
	policies := []corev1.PersistentVolumeReclaimPolicy{
		corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain,
	}
	if !slices.Contains(policies, spec.PersistentVolumeReclaimPolicy) {
		errs = append(errs, field.NotSupported(path.Child("persistentVolumeReclaimPolicy"), spec.PersistentVolumeReclaimPolicy, policies))
	}
	if class := spec.VolumeAttributesClassName; class != nil && (*class == "" || spec.CSI == nil) {
		errs = append(errs, field.Invalid(path.Child("volumeAttributesClassName"), *class, "must not be empty, and needs a CSI source"))
	}
	return errs
}

func checkSource(spec *corev1.PersistentVolumeSpec, path *field.Path) field.ErrorList {
	sources, given := reflect.ValueOf(&spec.PersistentVolumeSource).Elem(), 0
	for i := range sources.NumField() {
		if !sources.Field(i).IsNil() {
			given++
		}
	}
	if given != 1 {
		return field.ErrorList{field.Required(path, "must specify exactly 1 volume type")}
	}
	csi := spec.CSI
	if csi == nil {
		return nil
	}
	errs := checkOptionalName(strings.ToLower(csi.Driver), path.Child("csi", "driver"))
	if csi.Driver == "" || len(csi.Driver) > maxDriverNameLength {
		errs = append(errs, field.Invalid(path.Child("csi", "driver"), csi.Driver, "must have 1 to 63 characters"))
	}
	if csi.VolumeHandle == "" {
		errs = append(errs, field.Required(path.Child("csi", "volumeHandle"), ""))
	}
	return errs
}

func checkAffinity(spec *corev1.PersistentVolumeSpec, path *field.Path) field.ErrorList {
	switch affinity := spec.NodeAffinity; {
	case affinity == nil && spec.Local != nil:
		return field.ErrorList{field.Required(path, "Local volume requires node affinity")}
	case affinity == nil:
		return nil
	case affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) == 0:
		return field.ErrorList{field.Required(path.Child("required"), "must have at least one node selector term")}
	default:
		if _, err := nodeaffinity.NewNodeSelector(affinity.Required); err != nil {
			return field.ErrorList{field.Invalid(path.Child("required"), affinity.Required, err.Error())}
		}
		return nil
	}
}

func checkVolumeChange(volume, old *corev1.PersistentVolume) field.ErrorList {
	path := field.NewPath("spec")
	source := old.Spec.PersistentVolumeSource.DeepCopy()
	if source.CSI != nil && source.CSI.ControllerExpandSecretRef == nil && volume.Spec.CSI != nil {
		source.CSI.ControllerExpandSecretRef = volume.Spec.CSI.ControllerExpandSecretRef
	}
	errs := slices.Concat(
		validation.ValidateImmutableField(&volume.Spec.PersistentVolumeSource, source, path.Child("persistentvolumesource")),
		validation.ValidateImmutableField(volume.Spec.VolumeMode, old.Spec.VolumeMode, path.Child("volumeMode")))
	if old.Spec.NodeAffinity != nil {
		errs = append(errs, validation.ValidateImmutableField(volume.Spec.NodeAffinity, old.Spec.NodeAffinity, path.Child("nodeAffinity"))...)
	}
	if old.Spec.VolumeAttributesClassName != nil && volume.Spec.VolumeAttributesClassName == nil {
		errs = append(errs, field.Forbidden(path.Child("volumeAttributesClassName"), "update from non-nil value to nil is forbidden"))
	}
	return errs
}
