package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// SnapshotGroup is the API group of snapshots.
const SnapshotGroup = "snapshot.storage.k8s.io"

// DataSourceOf reads the two data source fields as one. The API server fills each from the other where it can.
func DataSourceOf(spec *corev1.PersistentVolumeClaimSpec) *corev1.TypedObjectReference {
	if old := spec.DataSource; spec.DataSourceRef == nil && old != nil {
		return &corev1.TypedObjectReference{APIGroup: old.APIGroup, Kind: old.Kind, Name: old.Name}
	}
	return spec.DataSourceRef
}

// SetDataSource sets both data source fields.
func SetDataSource(spec *corev1.PersistentVolumeClaimSpec, source corev1.TypedObjectReference) {
	spec.DataSourceRef, spec.DataSource = &source, nil
	if ptr.Deref(source.Namespace, "") == "" { // The older field cannot name a namespace, and must then be empty.
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
	}
}

// CloneSourceOf returns the name of the claim, in the same namespace, that a claim is to be a clone of.
func CloneSourceOf(claim *pvc) string {
	source := DataSourceOf(&claim.Spec)
	if source == nil || ptr.Deref(source.APIGroup, "") != "" || source.Kind != "PersistentVolumeClaim" ||
		!slices.Contains([]string{"", claim.Namespace}, ptr.Deref(source.Namespace, "")) {
		return ""
	}
	return source.Name
}

// forPopulator reports whether a data source is of a kind that provisioners leave to a populator. That has a claim of
// its own filled, and then hands its volume over.
func forPopulator(source *corev1.TypedObjectReference) bool {
	return !slices.Contains([]string{"", SnapshotGroup}, ptr.Deref(source.APIGroup, ""))
}

// MappedSource names the claim's data source if that is the host's to translate, so that the upper volume can record it.
func (w *World) MappedSource() string {
	source := DataSourceOf(&w.Claim.Spec)
	if source == nil || !w.MapsDataSources || w.Source.Snapshot || CloneSourceOf(w.Claim) != "" {
		return ""
	}
	return strings.Join([]string{ptr.Deref(source.APIGroup, ""), source.Kind, cmp.Or(ptr.Deref(source.Namespace, ""), w.Claim.Namespace), source.Name}, "/")
}
