package record

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// ClaimID identifies a claim in either cluster.
type ClaimID struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// DiskID identifies a lower volume. Driver and handle outlast a restore of the lower cluster; the UID does not.
type DiskID struct {
	Name   string    `json:"name"`
	UID    types.UID `json:"uid"`
	Driver string    `json:"driver,omitempty"`
	Handle string    `json:"handle,omitempty"`
}

// IDOf identifies a claim.
func IDOf(claim *pvc) ClaimID { return ClaimID{claim.Namespace, claim.Name, claim.UID} }

// ObjectName leaves out the UID.
func (c ClaimID) ObjectName() cache.ObjectName { return cache.NewObjectName(c.Namespace, c.Name) }

// Is reports whether ref names this very claim.
func (c ClaimID) Is(ref *corev1.ObjectReference) bool {
	return ref != nil && c == ClaimID{ref.Namespace, ref.Name, ref.UID}
}

// Ref refers to this very claim.
func (c ClaimID) Ref() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: c.Namespace, Name: c.Name, UID: c.UID}
}

// NameIn returns the name that a reference has.
func NameIn(ref *corev1.ObjectReference) cache.ObjectName {
	return cache.NewObjectName(ref.Namespace, ref.Name)
}

// VolumeRef refers to an upper volume, which need not exist.
func VolumeRef(name string, volume *pv) corev1.ObjectReference {
	ref := corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: name}
	if volume != nil {
		ref.UID = volume.UID
	}
	return ref
}

// DriverRef refers to the one upper object that stands for the syncer. It gets the Events that concern no other.
func DriverRef() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "storage.k8s.io/v1", Kind: "CSIDriver", Name: StandInDriver}
}

// DiskOf identifies the storage behind a volume.
func DiskOf(volume *pv) DiskID {
	disk := DiskID{Name: volume.Name, UID: volume.UID}
	switch source := volume.Spec.PersistentVolumeSource; {
	case source.CSI != nil:
		disk.Driver, disk.Handle = source.CSI.Driver, source.CSI.VolumeHandle
	case source.NFS != nil:
		disk.Driver, disk.Handle = "nfs", source.NFS.Server+":"+source.NFS.Path
	case source.Local != nil:
		disk.Driver, disk.Handle = "local", source.Local.Path
	case source.HostPath != nil:
		disk.Driver, disk.Handle = "hostPath", source.HostPath.Path
	}
	return disk
}

// Is reports whether volume is this disk, perhaps restored under a new UID.
func (d DiskID) Is(volume *pv) bool {
	other := DiskOf(volume)
	restored := d.Handle != "" && d.Driver == other.Driver && d.Handle == other.Handle
	return d.Name == other.Name && (d.UID == other.UID || restored)
}

// OtherCluster reports whether something was recorded in a cluster other than the present one. A cluster's ID is the
// UID of its namespace kube-system.
func OtherCluster(recorded, present types.UID) bool { return recorded != "" && recorded != present }
