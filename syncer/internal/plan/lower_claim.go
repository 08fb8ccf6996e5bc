package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// newLowerClaim describes a claim for a new disk, or says why there cannot be one yet. A data source that only the
// host can translate is still the upper one.
func newLowerClaim(w *World) (*pvc, Decision) {
	upper := w.Claim.Spec.DeepCopy()
	pending := Resting(Pending)
	class, mapped := w.Classes[volumehelper.GetPersistentVolumeClaimClass(w.Claim)]
	if !mapped {
		return nil, pending.Warn(ReasonUnservable, "%q has no lower class for this claim's class: add it to the host's class map", w.Owner)
	}
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes:      upper.AccessModes,
		Selector:         upper.Selector,
		Resources:        upper.Resources,
		VolumeMode:       upper.VolumeMode,
		StorageClassName: &class,
	}
	if name := record.AttributeClassOf(upper); name != "" {
		if w.AttributeClasses[name] == "" {
			return nil, cannotServe(w, unmappedAttributeClass(w).In(Pending))
		}
		spec.VolumeAttributesClassName = ptr.To(w.AttributeClasses[name])
	}
	switch source, clone := DataSourceOf(upper), CloneSourceOf(w.Claim); {
	case source == nil:
	case w.Source.Snapshot && w.Source.Pending:
		return nil, waiting(w, "waiting to be restored: %s", w.Source.Why)
	case w.Source.Snapshot && w.Source.Why != "":
		return nil, awaitSteering(w, pending.Warn(ReasonUnservable, "%s", w.Source.Why))
	case w.Source.Snapshot && w.Source.Lower.Namespace != w.Target.Name.Namespace:
		return nil, pending.Warn(ReasonUnservable,
			"lower snapshot %s is not in namespace %s: restore the host's namespace mapping", w.Source.Lower, w.Target.Name.Namespace)
	case w.Source.Snapshot:
		SetDataSource(&spec, corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: w.Source.Lower.Name})
	case w.leftToPopulator():
		return nil, waiting(w, "waiting for a populator of kind %s to fill this claim: check that one runs in this cluster", source.Kind)
	case w.sourceUnmapped():
		return nil, cannotServe(w, pending.Warn(ReasonUnservable,
			"data source %s %s has no counterpart in the lower cluster of %q: "+
				"the host must set Options.SnapshotClasses or Options.MapDataSource", source.Kind, source.Name, w.Owner))
	case clone == "":
		SetDataSource(&spec, *source)
	case w.Source.Pending:
		return nil, waiting(w, "waiting for claim %s, which this one clones, to exist and be Bound", clone)
	case w.Source.Lower.Namespace != w.Target.Name.Namespace:
		return nil, awaitSteering(w, pending.Warn(ReasonUnservable,
			"claim %s, which this one clones, has no disk in namespace %s of the lower cluster of %q: clone it where it lives",
			clone, w.Target.Name.Namespace, w.Owner))
	default:
		SetDataSource(&spec, corev1.TypedObjectReference{Kind: source.Kind, Name: w.Source.Lower.Name})
	}
	if spec.DataSourceRef != nil && w.LowerMatch {
		return nil, cannotServe(w, pending.After(w.Waits.Poll).Warn(ReasonUnservable,
			"Kubernetes would bind lower claim %s to a lower volume that exists, in place of filling a new one: "+
				"create this claim again, with a class that has no free volumes below, and a name that none is reserved for",
			w.Target.Name))
	}
	return lowerClaimWith(w, "", spec), Decision{}
}

// newReboundClaim describes a claim that fits the kept disk and can bind to no other. What the upper claim asks
// beyond that goes down once it is bound.
func newReboundClaim(w *World) (*pvc, Decision) {
	size := *w.Claim.Spec.Resources.Requests.Storage()
	if capacity := *w.Disk.Spec.Capacity.Storage(); capacity.Cmp(size) < 0 {
		size = capacity
	}
	return lowerClaimWith(w, record.OriginRebound, corev1.PersistentVolumeClaimSpec{
		AccessModes:               slices.Clone(w.Claim.Spec.AccessModes),
		Resources:                 Requesting(size),
		VolumeMode:                w.Disk.Spec.VolumeMode,
		StorageClassName:          ptr.To(volumehelper.GetPersistentVolumeClass(w.Disk)),
		VolumeAttributesClassName: w.Disk.Spec.VolumeAttributesClassName,
		VolumeName:                w.Disk.Name,
	}), Decision{}
}

// lowerClaimWith describes a lower claim at the target, with our marks.
func lowerClaimWith(w *World, from record.Origin, spec corev1.PersistentVolumeClaimSpec) *pvc {
	claim := &pvc{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   w.Target.Name.Namespace,
			Name:        w.Target.Name.Name,
			Annotations: map[string]string{record.AnnUpperVolume: w.Name},
		},
		Spec: spec,
	}
	stored := record.LowerClaim{
		UpperClaim: record.IDOf(w.Claim),
		Holders:    record.Holders{{Cluster: w.UpperCluster}},
		Route:      w.Route,
		Origin:     from,
		Retain:     classRetains(w.UpperClass),
		Binding:    spec.VolumeName != "",
		Sent: record.Sent{Request: spec.Resources.Requests.Storage().String(),
			AttributeClass: record.AttributeClassOf(&w.Claim.Spec)},
	}
	if from == "" {
		stored.Class = new(volumehelper.GetPersistentVolumeClaimClass(w.Claim))
	}
	if from == record.OriginRebound {
		stored.Sent.AttributeClass = ptr.Deref(w.Volume.Spec.VolumeAttributesClassName, "")
		stored.Holders = w.Holders()
	}
	if w.Record != nil {
		stored.Holders = stored.Holders.With(w.asHolder())
	}
	record.SetFinalizer(&claim.ObjectMeta, record.ClaimFinalizer, !w.DisableLowerFinalizer && from != record.OriginProjected)
	record.MetadataOf(w.Claim, w.CopyKey).ApplyTo(&claim.ObjectMeta, &stored.Sent)
	stored.Mark(&claim.ObjectMeta, w.Owner)
	return claim
}
