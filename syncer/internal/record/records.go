package record

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// formatVersion is what is written. Every earlier version is read.
const formatVersion = 2

// header opens every record.
type header struct {
	Version int `json:"version"`
	// Self names the object that the record was written on.
	Self string `json:"self"`
	// text is what was read. It may have fields that this release does not know.
	text string
}

func (h *header) head() *header { return h }

// Old reports whether the record was stored in an earlier version of the format.
func (h header) Old() bool { return h.Version < formatVersion }

// Origin says how a lower claim came by its volume. The zero value: the lower cluster provisioned or chose one.
type Origin string

// The origins of a disk that was not made for its lower claim.
const (
	OriginRebound   Origin = "rebound"
	OriginAdopted   Origin = "adopted"
	OriginOffered   Origin = "offered"
	OriginProjected Origin = "projected"
)

// LowerClaim is kept on a lower claim.
type LowerClaim struct {
	header
	// UID is the claim's own, from when it first had a holder's volume. A claim with another has been restored.
	UID        types.UID `json:"uid,omitempty"`
	UpperClaim ClaimID   `json:"upperClaim"`
	Holders    Holders   `json:"holders,omitempty"`
	// Class is the upper claim's storage class, for a volume that is made after that claim has gone.
	Class *string `json:"class,omitempty"`
	// Route is the clusters that the claim came through before the holders', in a chain.
	Route  []types.UID `json:"route,omitempty"`
	Origin Origin      `json:"origin,omitempty"`
	// Retain is set if the upper class said Retain, or the upper volume did when the claim was taken over.
	Retain bool `json:"retain,omitempty"`
	// Binding is set while a claim that names its volume waits for that volume to name it back.
	Binding bool `json:"binding,omitempty"`
	Sent    Sent `json:"sent"`
}

// NeverHeld reports whether the claim has never had a holder's volume, so that no pod was given it.
func (r *LowerClaim) NeverHeld() bool {
	return !r.Old() && r.Origin == "" && r.UID == "" && !r.Holders.NameAVolume()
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
	LowerClaim   ClaimID   `json:"lowerClaim"`
	LowerVolume  DiskID    `json:"lowerVolume,omitzero"`
	// UpperClaimUID is the claim that the volume last served.
	UpperClaimUID types.UID `json:"upperClaimUID,omitempty"`
	// Source is set on a volume that was Bound before it was filled, until it is: the upper volume that it is a clone of, a
	// snapshot's handle, or the group, kind, namespace and name of another data source. No new volume has it.
	Source string `json:"source,omitempty"`
	// Unprovisioned is set if the lower claim was let go, and had no disk then.
	Unprovisioned bool `json:"unprovisioned,omitempty"`
	// GivenToPod is set before a pod gets a lower claim whose disk is not recorded yet. From then on there may be a disk
	// with data, whatever the lower cluster shows: a restore of its etcd can take away every trace of one.
	GivenToPod bool `json:"givenToPod,omitempty"`
	// Offered is set until the offered LowerClaim has been seen with our marks. Till then its disk is not the volume's.
	Offered bool `json:"offered,omitempty"`
	// WrongDisk is set once LowerClaim has been seen with data that is not this volume's: it got a free volume in place of
	// being filled, or went to another upper volume. That claim's disk is then never followed.
	WrongDisk bool `json:"wrongDisk,omitempty"`
	// FormerProvisioner is the provisioned-by that adoption replaced.
	FormerProvisioner string `json:"formerProvisioner,omitempty"`
}

// NeverHadData reports whether the volume's next lower claim may get a new disk.
func (r *UpperVolume) NeverHadData() bool { return r.Unprovisioned && !r.GivenToPod }

// Unfilled reports whether the volume was Bound before it had its source's data, and still lacks it. The record may be nil.
// Format version 1 named the source on the lower claim alone.
func (r *UpperVolume) Unfilled(lowerClaimHasSource bool) bool {
	return r != nil && r.LowerVolume.Name == "" && (r.Source != "" || lowerClaimHasSource)
}

// Disk is kept on a lower volume that we retained or projected.
type Disk struct {
	header
	UpperVolume string `json:"upperVolume,omitempty"`
	// LowerClaim is the claim that the volume was bound to. The record is void once the volume names another.
	LowerClaim ClaimID `json:"lowerClaim"`
	// Holders are the lower claim's, kept for the time after it has gone.
	Holders Holders `json:"holders,omitempty"`
	// ClonedClaim is the upper claim that unfilled volumes are clones of. No new record has it.
	ClonedClaim ClaimID `json:"clonedClaim,omitzero"`
	// Leaving is set once LowerClaim is being deleted, before our finalizer comes off it. That write makes a request
	// to undo the Retain fail, should one still be on its way.
	Leaving bool `json:"leaving,omitempty"`
	// FormerPolicy is set if the Retain is ours, and is what undoing it restores.
	FormerPolicy corev1.PersistentVolumeReclaimPolicy `json:"formerPolicy,omitempty"`
	Projected    bool                                 `json:"projected,omitempty"`
	// Dropped is the upper cluster that was the last holder, if the disk says Retain only because that was dropped.
	Dropped types.UID `json:"dropped,omitempty"`
}
