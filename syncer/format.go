package syncer

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// This file and names.go define what the syncer stores in clusters. Every later release must read all of it:
// docs/format.md describes it, and testdata/format holds objects that were stored this way.

// Provisioner is what an upper storage class names as its provisioner, so that nothing else serves its claims.
const Provisioner = "tandem.internal/syncer"

const (
	formatVersion = 1

	keyPrefix       = "tandem.internal/"
	labelOwner      = keyPrefix + "owner"
	annUpperVolume  = keyPrefix + "upper-volume"
	annRecord       = keyPrefix + "record"
	annLost         = keyPrefix + "lost"
	annProjectedTo  = keyPrefix + "projected-to"
	annRetiredBy    = keyPrefix + "retired-by"
	volumeFinalizer = keyPrefix + "lower-claim"
	standInDriver   = "stand-in.tandem.internal"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// header opens every record.
type header struct {
	Version int `json:"version"`
	// Self names the object that the record was written on, so that somebody's copy of it is not taken for ours.
	Self string `json:"self"`
}

func headerFor(obj metav1.Object) header {
	return header{Version: formatVersion, Self: cache.MetaObjectToName(obj).String()}
}

// claimID identifies a claim in either cluster.
type claimID struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

func idOf(claim *pvc) claimID { return claimID{claim.Namespace, claim.Name, claim.UID} }

func (c claimID) name() cache.ObjectName { return cache.NewObjectName(c.Namespace, c.Name) }

// is reports whether ref names this very claim.
func (c claimID) is(ref *corev1.ObjectReference) bool {
	return ref != nil && c == claimID{ref.Namespace, ref.Name, ref.UID}
}

func (c claimID) ref() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: c.Namespace, Name: c.Name, UID: c.UID}
}

// diskID identifies a lower volume. Driver and handle outlast a restore of the lower cluster; the UID does not.
type diskID struct {
	Name   string    `json:"name"`
	UID    types.UID `json:"uid"`
	Driver string    `json:"driver,omitempty"`
	Handle string    `json:"handle,omitempty"`
}

func diskOf(volume *pv) diskID {
	disk := diskID{Name: volume.Name, UID: volume.UID}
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

// is reports whether volume is this disk, perhaps restored under a new UID.
func (d diskID) is(volume *pv) bool {
	other := diskOf(volume)
	restored := d.Handle != "" && d.Driver == other.Driver && d.Handle == other.Handle
	return d.Name == other.Name && (d.UID == other.UID || restored)
}

// origin says how a lower claim came by its volume. The zero value: the lower cluster provisioned or chose one.
type origin string

const (
	originRebound   origin = "rebound"
	originAdopted   origin = "adopted"
	originProjected origin = "projected"
)

// claimRecord is kept on a lower claim.
type claimRecord struct {
	header
	UpperCluster types.UID `json:"upperCluster,omitempty"`
	UpperClaim   claimID   `json:"upperClaim"`
	// UpperVersion is the upper claim's version when this claim was made. A lower one shows a restore of etcd.
	UpperVersion string `json:"upperVersion,omitempty"`
	Origin       origin `json:"origin,omitempty"`
	// Retain is set if the upper class said Retain.
	Retain bool `json:"retain,omitempty"`
	// Binding is set while a claim that names its volume waits for that volume to name it back.
	Binding bool `json:"binding,omitempty"`
	Sent    sent `json:"sent"`
}

// sent is what last went down. A write is due when the upper claim differs from this, rather than from the lower
// claim, so the syncer never fights with a webhook or an operator below.
type sent struct {
	Request string `json:"request"`
	// AttributeClass is the upper name, so that a change of the map leaves bound claims alone.
	AttributeClass string   `json:"attributeClass,omitempty"`
	Labels         []string `json:"labels,omitempty"`
	Annotations    []string `json:"annotations,omitempty"`
	// Digest covers the values of those labels and annotations.
	Digest string `json:"digest,omitempty"`
}

// volumeRecord is kept on an upper volume.
type volumeRecord struct {
	header
	UpperCluster types.UID `json:"upperCluster,omitempty"`
	LowerCluster types.UID `json:"lowerCluster,omitempty"`
	// Created is about when the volume was. A much later creation timestamp shows a restore within one cluster. The
	// volume's UID would be exact, but is not known without another write.
	Created     int64   `json:"created,omitempty"`
	LowerClaim  claimID `json:"lowerClaim"`
	LowerVolume diskID  `json:"lowerVolume,omitzero"`
	// UpperClaimUID is the claim that the volume last served.
	UpperClaimUID types.UID `json:"upperClaimUID,omitempty"`
	// Unprovisioned is set if we gave up the lower claim before it had a disk. Only then may a new one be empty.
	Unprovisioned bool `json:"unprovisioned,omitempty"`
	// LostInUse is set if the disk was lost while the volume had a claim, which it then goes with.
	LostInUse bool `json:"lostInUse,omitempty"`
	// FormerProvisioner is the provisioned-by that adoption replaced.
	FormerProvisioner string `json:"formerProvisioner,omitempty"`
}

// diskRecord is kept on a lower volume that we retained or projected.
type diskRecord struct {
	header
	// LowerClaim is the claim that the volume was bound to. The record is void once the volume names another.
	LowerClaim claimID `json:"lowerClaim"`
	// FormerPolicy is set if the Retain is ours, and is what undoing it restores.
	FormerPolicy corev1.PersistentVolumeReclaimPolicy `json:"formerPolicy,omitempty"`
	Projected    bool                                 `json:"projected,omitempty"`
}

type stored interface {
	claimRecord | volumeRecord | diskRecord
	head() header
}

func (h header) head() header { return h }

// readRecord returns nil for a record that was copied from another object. It must be given an object that has an
// owner label, for which a record that is missing, damaged or too new is an error.
func readRecord[R stored](obj metav1.Object) (*R, error) {
	var record R
	name := cache.MetaObjectToName(obj).String()
	if err := json.Unmarshal([]byte(obj.GetAnnotations()[annRecord]), &record); err != nil {
		return nil, fmt.Errorf("annotation %s of %s cannot be read: %w", annRecord, name, err)
	}
	switch head := record.head(); {
	case head.Version != formatVersion:
		return nil, fmt.Errorf("annotation %s of %s has format version %d, and this release reads version %d",
			annRecord, name, head.Version, formatVersion)
	case head.Self != name:
		return nil, nil
	}
	return &record, nil
}

// mark makes an object ours.
func mark[R stored](meta *metav1.ObjectMeta, owner string, record R) {
	text, _ := json.Marshal(record) // Strings, numbers and booleans always marshal.
	metav1.SetMetaDataLabel(meta, labelOwner, owner)
	metav1.SetMetaDataAnnotation(meta, annRecord, string(text))
}

func unmark(meta *metav1.ObjectMeta) {
	delete(meta.Labels, labelOwner)
	delete(meta.Annotations, annRecord)
	delete(meta.Annotations, annUpperVolume)
}

func ownerOf(obj metav1.Object) string { return obj.GetLabels()[labelOwner] }
