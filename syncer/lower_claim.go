package syncer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

func attributeClassOf(spec *corev1.PersistentVolumeClaimSpec) string {
	return ptr.Deref(spec.VolumeAttributesClassName, "")
}

// dataSourceOf reads the two data source fields as one. The API server fills each from the other where it can.
func dataSourceOf(spec *corev1.PersistentVolumeClaimSpec) *corev1.TypedObjectReference {
	if old := spec.DataSource; spec.DataSourceRef == nil && old != nil {
		return &corev1.TypedObjectReference{APIGroup: old.APIGroup, Kind: old.Kind, Name: old.Name}
	}
	return spec.DataSourceRef
}

func setDataSource(spec *corev1.PersistentVolumeClaimSpec, source corev1.TypedObjectReference) {
	spec.DataSourceRef, spec.DataSource = &source, nil
	if ptr.Deref(source.Namespace, "") == "" { // The older field cannot name a namespace, and must then be empty.
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
	}
}

// cloneSourceOf returns the name of the claim, in the same namespace, that a claim is to be a clone of.
func cloneSourceOf(claim *pvc) string {
	source := dataSourceOf(&claim.Spec)
	if source == nil || ptr.Deref(source.APIGroup, "") != "" || source.Kind != "PersistentVolumeClaim" ||
		!slices.Contains([]string{"", claim.Namespace}, ptr.Deref(source.Namespace, "")) {
		return ""
	}
	return source.Name
}

func requesting(size resource.Quantity) corev1.VolumeResourceRequirements {
	return corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}}
}

// newLowerClaim describes a claim for a new disk, or says why there cannot be one yet. A data source that only the
// host can translate is still the upper one.
func (w *world) newLowerClaim() (*pvc, decision) {
	upper := w.claim.Spec.DeepCopy()
	pending := resting(statePending)
	class, mapped := w.Classes[volumehelper.GetPersistentVolumeClaimClass(w.claim)]
	if !mapped {
		return nil, pending.warn(reasonUnservable, "%q has no lower class for this claim's class: add it to the host's class map", w.Owner)
	}
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes:      upper.AccessModes,
		Selector:         upper.Selector,
		Resources:        upper.Resources,
		VolumeMode:       upper.VolumeMode,
		StorageClassName: &class,
	}
	if name := attributeClassOf(upper); name != "" {
		if w.AttributeClasses[name] == "" {
			return nil, w.cannotServe(w.unmappedAttributeClass().in(statePending))
		}
		spec.VolumeAttributesClassName = ptr.To(w.AttributeClasses[name])
	}
	switch source, clone := dataSourceOf(upper), cloneSourceOf(w.claim); {
	case source == nil:
	case clone == "" && w.MapDataSource == nil:
		return nil, w.cannotServe(pending.warn(reasonUnservable,
			"data source %s %s has no counterpart in the lower cluster of %q: the host must set Options.MapDataSource", source.Kind, source.Name, w.Owner))
	case clone == "":
		setDataSource(&spec, *source)
	case w.source.pending:
		return nil, w.waiting("waiting for claim %s, which this one clones, to exist and be bound", clone)
	case w.source.lower.Namespace != w.target.name.Namespace:
		return nil, w.cannotServe(pending.warn(reasonUnservable,
			"claim %s, which this one clones, has no disk in namespace %s of the lower cluster of %q: clone it where it lives",
			clone, w.target.name.Namespace, w.Owner))
	default:
		setDataSource(&spec, corev1.TypedObjectReference{Kind: source.Kind, Name: w.source.lower.Name})
	}
	return w.lowerClaimWith("", spec), decision{}
}

func (w *world) unmappedAttributeClass() decision {
	return decision{}.warn(reasonUnservable, "%q has no lower attribute class for %q: use another, or add it to the host's Options.AttributeClasses",
		w.Owner, attributeClassOf(&w.claim.Spec))
}

// newReboundClaim describes a claim that fits the kept disk and can bind to no other. What the upper claim asks
// beyond that goes down once it is bound.
func (w *world) newReboundClaim() (*pvc, decision) {
	size := *w.claim.Spec.Resources.Requests.Storage()
	if capacity := *w.disk.Spec.Capacity.Storage(); capacity.Cmp(size) < 0 {
		size = capacity
	}
	return w.lowerClaimWith(originRebound, corev1.PersistentVolumeClaimSpec{
		AccessModes:               slices.Clone(w.claim.Spec.AccessModes),
		Resources:                 requesting(size),
		VolumeMode:                w.disk.Spec.VolumeMode,
		StorageClassName:          ptr.To(volumehelper.GetPersistentVolumeClass(w.disk)),
		VolumeAttributesClassName: w.disk.Spec.VolumeAttributesClassName,
		VolumeName:                w.disk.Name,
	}), decision{}
}

func (w *world) lowerClaimWith(from origin, spec corev1.PersistentVolumeClaimSpec) *pvc {
	claim := &pvc{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   w.target.name.Namespace,
			Name:        w.target.name.Name,
			Annotations: map[string]string{annUpperVolume: w.name},
		},
		Spec: spec,
	}
	record := claimRecord{
		header:       headerFor(claim),
		UpperCluster: w.upperCluster,
		UpperClaim:   idOf(w.claim),
		UpperVersion: w.claim.ResourceVersion,
		Origin:       from,
		Retain:       classRetains(w.upperClass),
		Binding:      spec.VolumeName != "",
		Sent:         sent{Request: spec.Resources.Requests.Storage().String(), AttributeClass: attributeClassOf(&w.claim.Spec)},
	}
	if from == originRebound {
		record.Sent.AttributeClass = ptr.Deref(w.volume.Spec.VolumeAttributesClassName, "")
	}
	w.metadataOf(w.claim).applyTo(&claim.ObjectMeta, &record.Sent)
	mark(&claim.ObjectMeta, w.Owner, record)
	return claim
}

// send patches the lower claim together with its record of what was sent.
func (w *world) send(do action, change func(*pvc, *claimRecord)) decision {
	return patchClaim(do, w.lower.pvc, func(c *pvc) {
		record := w.lower.record
		change(c, &record)
		mark(&c.ObjectMeta, w.Owner, record)
	})
}

func (w *world) syncMetadata() decision {
	record, metadata := &w.lower.record, w.metadataOf(w.claim)
	// The binder looks at a claim when it changes, and otherwise only every 15 seconds. Clearing Binding is that change.
	bound := record.Binding && w.diskBound() && w.disk.Status.Phase == corev1.VolumeBound
	if !bound && metadata.digest() == record.Sent.Digest && record.UpperClaim == idOf(w.claim) && record.UpperCluster == w.upperCluster {
		if len(metadata.omitted) > 0 {
			return decision{}.warn(reasonUnservable, "annotations %v do not fit on the lower claim beside the syncer's own: shorten them", metadata.omitted)
		}
		return decision{}
	}
	return w.send(sendMetadata, func(c *pvc, record *claimRecord) {
		record.UpperClaim, record.UpperCluster = idOf(w.claim), w.upperCluster
		record.Binding = record.Binding && !bound
		metadata.applyTo(&c.ObjectMeta, &record.Sent)
	})
}

// syncRequest sends a larger request down, or a smaller one that takes back a resize that has not happened.
func (w *world) syncRequest() decision {
	lower, want := w.lower, w.claim.Spec.Resources.Requests.Storage()
	if lower.Status.Phase != corev1.ClaimBound || want.String() == lower.record.Sent.Request ||
		want.Cmp(*lower.Status.Capacity.Storage()) <= 0 {
		return decision{}
	}
	return w.send(sendRequest, func(c *pvc, record *claimRecord) {
		c.Spec.Resources.Requests = requesting(*want).Requests
		record.Sent.Request = want.String()
	})
}

func (w *world) syncAttributeClass() decision {
	want := attributeClassOf(&w.claim.Spec)
	switch {
	case w.lower.Status.Phase != corev1.ClaimBound:
		return decision{}
	case want == w.lower.record.Sent.AttributeClass && want != "" && attributeClassOf(&w.lower.Spec) == "":
		return decision{}.warn(reasonUnservable, "the lower cluster dropped attribute class %q: enable VolumeAttributesClass there", w.AttributeClasses[want])
	case want == w.lower.record.Sent.AttributeClass:
		return decision{}
	case want != "" && w.AttributeClasses[want] == "":
		return w.unmappedAttributeClass()
	}
	return w.send(sendAttributes, func(c *pvc, record *claimRecord) {
		c.Spec.VolumeAttributesClassName = nil
		if want != "" {
			c.Spec.VolumeAttributesClassName = ptr.To(w.AttributeClasses[want])
		}
		record.Sent.AttributeClass = want
	})
}
