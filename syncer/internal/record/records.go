package record

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const formatVersion = 1

// header opens every record.
type header struct {
	Version int `json:"version"`
	// Self names the object that the record was written on.
	Self string `json:"self"`
}

func (h header) head() header { return h }

func headerFor(meta *metav1.ObjectMeta) header {
	return header{Version: formatVersion, Self: cache.MetaObjectToName(meta).String()}
}

// Origin says how a lower claim came by its volume. The zero value: the lower cluster provisioned or chose one.
type Origin string

// The origins of a disk that was not made for its lower claim.
const (
	OriginRebound   Origin = "rebound"
	OriginAdopted   Origin = "adopted"
	OriginProjected Origin = "projected"
)

// LowerClaim is kept on a lower claim.
type LowerClaim struct {
	header
	UpperCluster types.UID `json:"upperCluster,omitempty"`
	UpperClaim   ClaimID   `json:"upperClaim"`
	// UpperVersion is the upper claim's version when this claim was made. A lower one shows a restore of etcd.
	UpperVersion string `json:"upperVersion,omitempty"`
	Origin       Origin `json:"origin,omitempty"`
	// Retain is set if the upper class said Retain.
	Retain bool `json:"retain,omitempty"`
	// Binding is set while a claim that names its volume waits for that volume to name it back.
	Binding bool `json:"binding,omitempty"`
	Sent    Sent `json:"sent"`
}

// Sent is what last went down. A write is due when the upper claim differs from this, rather than from the lower
// claim, so the syncer never fights with a webhook or an operator below.
type Sent struct {
	Request string `json:"request"`
	// AttributeClass is the upper name, so that a change of the map leaves bound claims alone.
	AttributeClass string   `json:"attributeClass,omitempty"`
	Labels         []string `json:"labels,omitempty"`
	Annotations    []string `json:"annotations,omitempty"`
	// Digest covers the values of those labels and annotations.
	Digest string `json:"digest,omitempty"`
}

// UpperVolume is kept on an upper volume.
type UpperVolume struct {
	header
	UpperCluster types.UID `json:"upperCluster,omitempty"`
	LowerCluster types.UID `json:"lowerCluster,omitempty"`
	// Created is about when the volume was. A much later creation timestamp shows a restore within one cluster. The
	// volume's UID would be exact, but is not known without another write.
	Created     int64   `json:"created,omitempty"`
	LowerClaim  ClaimID `json:"lowerClaim"`
	LowerVolume DiskID  `json:"lowerVolume,omitzero"`
	// UpperClaimUID is the claim that the volume last served.
	UpperClaimUID types.UID `json:"upperClaimUID,omitempty"`
	// Unprovisioned is set if we gave up the lower claim before it had a disk. Only then may a new one be empty.
	Unprovisioned bool `json:"unprovisioned,omitempty"`
	// LostInUse is set if the disk was lost while the volume had a claim, which it then goes with.
	LostInUse bool `json:"lostInUse,omitempty"`
	// FormerProvisioner is the provisioned-by that adoption replaced.
	FormerProvisioner string `json:"formerProvisioner,omitempty"`
}

// Disk is kept on a lower volume that we retained or projected.
type Disk struct {
	header
	// LowerClaim is the claim that the volume was bound to. The record is void once the volume names another.
	LowerClaim ClaimID `json:"lowerClaim"`
	// FormerPolicy is set if the Retain is ours, and is what undoing it restores.
	FormerPolicy corev1.PersistentVolumeReclaimPolicy `json:"formerPolicy,omitempty"`
	Projected    bool                                 `json:"projected,omitempty"`
}

// Mark stores the record on a lower claim, which makes it the owner's.
func (r LowerClaim) Mark(meta *metav1.ObjectMeta, owner string) {
	r.header = headerFor(meta)
	mark(meta, owner, r)
}

// Mark stores the record on an upper volume, which makes it the owner's.
func (r UpperVolume) Mark(meta *metav1.ObjectMeta, owner string) {
	r.header = headerFor(meta)
	mark(meta, owner, r)
}

// Mark stores the record on a lower volume.
func (r Disk) Mark(meta *metav1.ObjectMeta, owner string) {
	r.header = headerFor(meta)
	mark(meta, owner, r)
}

func mark[R stored](meta *metav1.ObjectMeta, owner string, record R) {
	text, _ := json.Marshal(record) // Strings, numbers and booleans always marshal.
	metav1.SetMetaDataLabel(meta, LabelOwner, owner)
	metav1.SetMetaDataAnnotation(meta, AnnRecord, string(text))
}

// Unmark takes our marks off a lower claim or volume.
func Unmark(meta *metav1.ObjectMeta) {
	delete(meta.Labels, LabelOwner)
	delete(meta.Annotations, AnnRecord)
	delete(meta.Annotations, AnnUpperVolume)
}
