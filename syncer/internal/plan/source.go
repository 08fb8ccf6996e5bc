package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// SnapshotGroup is the API group of snapshots.
const SnapshotGroup = "snapshot.storage.k8s.io"

// Source is the claim or snapshot that a new claim is to be filled from.
type Source struct {
	Lower cache.ObjectName // Set if it is in our lower cluster.
	// Volume is the upper volume that Lower serves, a snapshot's handle, or World.MappedSource.
	Volume string
	// Pending is set if it does not exist or is not bound yet.
	Pending bool
	// Lost is set, with Pending, if its upper volume is marked lost.
	Lost bool
	// OtherOwner is the syncer that has it, if that is another.
	OtherOwner string
	// Snapshot is set for a snapshot that is not left to the host. Why says what it waits for, or why it is refused.
	Snapshot bool
	Why      string

	// The rest is about the object that an existing lower claim names. Claim and Affinity are those of a Standing.
	State    SourceState
	Claim    *pvc
	Affinity *corev1.VolumeNodeAffinity
	// AwaitsPod is set if Claim is unbound, and its class is WaitForFirstConsumer.
	AwaitsPod bool
}

// SourceState says what a provisioner would find under the name of a lower claim's data source. It goes by the name alone.
type SourceState uint8

// The states of a source.
const (
	Intact SourceState = iota
	Gone
	Replaced // The name leads to other data.
	Unseen   // The snapshots have not been read.
)

// Here reports whether the source is in our lower cluster, so that no other could serve the claim.
func (s Source) Here() bool { return s.Lower != cache.ObjectName{} }

func (w *World) lowerHasSource() bool { return DataSourceOf(&w.Lower.Spec) != nil }

// leftToPopulator reports whether the claim's data source is of a kind that provisioners leave to a populator. That has a
// claim of its own filled, and then hands its volume over.
func (w *World) leftToPopulator() bool {
	source := DataSourceOf(&w.Claim.Spec)
	return source != nil && !w.MapsDataSources && !slices.Contains([]string{"", SnapshotGroup}, ptr.Deref(source.APIGroup, ""))
}

// sourceUnmapped reports whether the claim has a data source that only the host could translate, and the host does not.
func (w *World) sourceUnmapped() bool {
	return DataSourceOf(&w.Claim.Spec) != nil && !w.MapsDataSources && !w.Source.Snapshot && CloneSourceOf(w.Claim) == ""
}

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

// CloneSourceOf returns the name of the claim, in the same namespace, that a claim is to be a clone of, or "".
func CloneSourceOf(claim *pvc) string { return localSource(claim, "", "PersistentVolumeClaim") }

// SnapshotSourceOf returns the name of the snapshot, in the same namespace, that a claim is to be filled from, or "".
func SnapshotSourceOf(claim *pvc) string { return localSource(claim, SnapshotGroup, "VolumeSnapshot") }

func localSource(claim *pvc, group, kind string) string {
	source := DataSourceOf(&claim.Spec)
	if source == nil || ptr.Deref(source.APIGroup, "") != group || source.Kind != kind || namespaceOf(source, claim) != claim.Namespace {
		return ""
	}
	return source.Name
}

func namespaceOf(source *corev1.TypedObjectReference, claim *pvc) string {
	return cmp.Or(ptr.Deref(source.Namespace, ""), claim.Namespace)
}

// MappedSource names the claim's data source if that is the host's to translate.
func (w *World) MappedSource() string {
	source := DataSourceOf(&w.Claim.Spec)
	if source == nil || !w.MapsDataSources || w.Source.Snapshot || CloneSourceOf(w.Claim) != "" {
		return ""
	}
	return strings.Join([]string{ptr.Deref(source.APIGroup, ""), source.Kind, namespaceOf(source, w.Claim), source.Name}, "/")
}
