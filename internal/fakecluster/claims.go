package fakecluster

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/cache"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

const (
	defaultClassAnnotation     = "storageclass.kubernetes.io/is-default-class"
	betaDefaultClassAnnotation = "storageclass.beta.kubernetes.io/is-default-class"
)

func (c *Cluster) claim(key cache.ObjectName) *corev1.PersistentVolumeClaim {
	return stored[*corev1.PersistentVolumeClaim](c.claims, key)
}

// classOf returns nil if the claim has no class, or the class is missing.
func (c *Cluster) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return stored[*storagev1.StorageClass](c.classes, cache.ObjectName{Name: volumehelpers.GetPersistentVolumeClaimClass(claim)})
}

// defaultClassFor returns the newest default class if the claim leaves its
// class open, and else nil.
func (c *Cluster) defaultClassFor(claim *corev1.PersistentVolumeClaim) *string {
	if volumehelpers.PersistentVolumeClaimHasClass(claim) {
		return nil
	}
	classes := c.classes.selected(filter{})
	sortByKey(classes)
	var newest Object
	for _, e := range classes {
		marks := e.obj.GetAnnotations()
		isDefault := marks[defaultClassAnnotation] == "true" || marks[betaDefaultClassAnnotation] == "true"
		if isDefault && (newest == nil || e.obj.GetCreationTimestamp().After(newest.GetCreationTimestamp().Time)) {
			newest = e.obj
		}
	}
	if newest == nil {
		return nil
	}
	return new(newest.GetName())
}

func requested(claim *corev1.PersistentVolumeClaim) *resource.Quantity {
	return claim.Spec.Resources.Requests.Storage()
}

func (c *Cluster) initializeClaim(claim *corev1.PersistentVolumeClaim) {
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	addFinalizer(claim, claimProtection)
	if class := c.defaultClassFor(claim); class != nil {
		claim.Spec.StorageClassName = class
	}
	// Each of the two fields for a data source fills in the other. The older
	// one takes only claims and snapshots, and drops anything else.
	switch source, ref := claim.Spec.DataSource, claim.Spec.DataSourceRef; {
	case source == nil && ref != nil && ref.Namespace == nil:
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	case source != nil && ref == nil:
		if isClaim(source) || source.Kind == "VolumeSnapshot" && ptr.Deref(source.APIGroup, "") == "snapshot.storage.k8s.io" {
			claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
		} else {
			claim.Spec.DataSource = nil
		}
	}
}

func isClaim(source *corev1.TypedLocalObjectReference) bool {
	return source != nil && source.Kind == "PersistentVolumeClaim" && ptr.Deref(source.APIGroup, "") == ""
}

func checkClaim(claim *corev1.PersistentVolumeClaim) field.ErrorList {
	path := field.NewPath("spec")
	errs := slices.Concat(
		checkAccessModes(claim.Spec.AccessModes, path.Child("accessModes")),
		checkOptionalName(ptr.Deref(claim.Spec.StorageClassName, ""), path.Child("storageClassName")),
		checkOptionalName(ptr.Deref(claim.Spec.VolumeAttributesClassName, ""), path.Child("volumeAttributesClassName")))
	if requested(claim).Sign() <= 0 {
		errs = append(errs, field.Invalid(path.Child("resources").Key("storage"), requested(claim).String(), "must be greater than zero"))
	}
	if _, err := metav1.LabelSelectorAsSelector(claim.Spec.Selector); err != nil {
		errs = append(errs, field.Invalid(path.Child("selector"), claim.Spec.Selector, err.Error()))
	}
	if source, ref := claim.Spec.DataSource, claim.Spec.DataSourceRef; source != nil && ref != nil &&
		(source.Kind != ref.Kind || source.Name != ref.Name || !ptr.Equal(source.APIGroup, ref.APIGroup)) {
		errs = append(errs, field.Invalid(path, "dataSource", "must match dataSourceRef"))
	}
	return errs
}

func checkClaimChange(claim, old *corev1.PersistentVolumeClaim) field.ErrorList {
	path := field.NewPath("spec")
	var errs field.ErrorList

	// allowed is the old spec with every change that is permitted.
	allowed := old.Spec.DeepCopy()
	if allowed.VolumeName == "" {
		allowed.VolumeName = claim.Spec.VolumeName
	}
	betaClass, hasBetaClass := old.Annotations[corev1.BetaStorageClassAnnotation]
	if allowed.StorageClassName == nil && (!hasBetaClass || betaClass == ptr.Deref(claim.Spec.StorageClassName, "")) {
		allowed.StorageClassName = claim.Spec.StorageClassName
	}
	movedToField := hasBetaClass && old.Spec.StorageClassName == nil && allowed.StorageClassName != nil
	if !movedToField {
		errs = validation.ValidateImmutableField(claim.Annotations[corev1.BetaStorageClassAnnotation], betaClass,
			field.NewPath("metadata", "annotations").Key(corev1.BetaStorageClassAnnotation))
	}
	if claim.Status.Phase == corev1.ClaimBound {
		allowed.Resources.Requests[corev1.ResourceStorage] = *requested(claim)
		allowed.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	if !equality.Semantic.DeepEqual(&claim.Spec, allowed) {
		errs = append(errs, field.Forbidden(path,
			"spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims"))
	}

	if size := requested(claim); size.Cmp(*requested(old)) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		errs = append(errs, field.Forbidden(path.Child("resources", "requests", "storage"), "field can not be less than status.capacity"))
	}
	if wanted := claim.Spec.VolumeAttributesClassName; ptr.Deref(wanted, "") == "" &&
		!ptr.Equal(wanted, old.Spec.VolumeAttributesClassName) && old.Status.CurrentVolumeAttributesClassName != nil {
		errs = append(errs, field.Forbidden(path.Child("volumeAttributesClassName"), "cannot be unset once it has taken effect"))
	}
	return errs
}

func (c *Cluster) admitResize(claim, old *corev1.PersistentVolumeClaim) error {
	if requested(claim).Cmp(*requested(old)) <= 0 {
		return nil
	}
	if class := c.classOf(old); class == nil || !ptr.Deref(class.AllowVolumeExpansion, false) {
		return errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
	}
	return nil
}

func checkAccessModes(modes []corev1.PersistentVolumeAccessMode, path *field.Path) field.ErrorList {
	known := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOncePod}
	if len(modes) == 0 {
		return field.ErrorList{field.Required(path, "at least 1 access mode is required")}
	}
	for _, mode := range modes {
		if !slices.Contains(known, mode) {
			return field.ErrorList{field.NotSupported(path, mode, known)}
		}
		if mode != corev1.ReadWriteOncePod && slices.Contains(modes, corev1.ReadWriteOncePod) {
			return field.ErrorList{field.Forbidden(path, "may not use ReadWriteOncePod with other access modes")}
		}
	}
	return nil
}

func checkOptionalName(name string, path *field.Path) field.ErrorList {
	if name == "" {
		return nil
	}
	var errs field.ErrorList
	for _, problem := range validation.NameIsDNSSubdomain(name, false) {
		errs = append(errs, field.Invalid(path, name, problem))
	}
	return errs
}
