package inspect

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/internal/record"
)

// State is where a claim stands. Later releases may add more.
type State string

// The states. In all but the first, the claim's own phase may be Bound.
const (
	// Pending has no volume yet.
	Pending State = "Pending"
	// Bound has its disk.
	Bound State = "Bound"
	// BoundWithoutDisk gets its disk when a lower pod uses it.
	BoundWithoutDisk State = "BoundWithoutDisk"
	// Lost has a disk or an upper volume that cannot be found.
	Lost State = "Lost"
	// Damaged has a record that cannot be read, or is from a later release. The syncer leaves it alone.
	Damaged State = "Damaged"
	// Projected is bound to shared storage of the upper cluster, which the owner has made usable below.
	Projected State = "Projected"
	// Retired was served until its owner let go of it.
	Retired State = "Retired"
)

// Claim is an upper claim, and where its disk is. What is not known, or does not exist yet, is empty.
type Claim struct {
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	State       State  `json:"state"`
	Owner       string `json:"owner,omitempty"`
	UpperVolume string `json:"upperVolume,omitempty"`

	LowerNamespace string `json:"lowerNamespace,omitempty"`
	LowerClaim     string `json:"lowerClaim,omitempty"`
	LowerVolume    string `json:"lowerVolume,omitempty"`

	// Size is what the claim has, or else what it asks for.
	Size    resource.Quantity `json:"size"`
	Created time.Time         `json:"created"`
}

// Claims lists the claims that any syncer serves or has retired, and the unbound ones whose class names a syncer as its
// provisioner, in the order of their names. The empty namespace stands for all.
//
// It reads only the upper cluster, so a loss shows once a syncer has noticed it. Of the projected claims it finds those
// that one node mounts at a time, since the others have no mark upstairs.
func Claims(ctx context.Context, upper syncer.Cluster, namespace string) ([]Claim, error) {
	p, err := surveyUpper(ctx, upper, namespace)
	if err != nil {
		return nil, err
	}
	var all []Claim
	for _, claim := range p.upper.claims.sorted() {
		if c := p.summarize(claim); c.State != "" {
			all = append(all, c)
		}
	}
	return all, nil
}

// summarize leaves the state empty for a claim that the upper cluster does not show to be a syncer's.
func (p *pair) summarize(claim *pvc) Claim {
	c := Claim{Namespace: claim.Namespace, Name: claim.Name, UpperVolume: claim.Spec.VolumeName, Size: sizeOf(claim),
		Created: claim.CreationTimestamp.Time}
	volume := p.upper.volumes.named(claim.Spec.VolumeName)
	switch {
	case volume == nil || !record.IDOf(claim).Is(volume.Spec.ClaimRef):
		if !p.meantForSyncer(claim) && (volume == nil || record.OwnerOf(volume) == "") {
			return c
		}
		if c.State = Pending; claim.Annotations[volumehelper.AnnBindCompleted] != "" {
			c.State = Lost
		}
		return c
	case record.OwnerOf(volume) != "":
		c.Owner = record.OwnerOf(volume)
	case volume.Annotations[record.AnnRetiredBy] != "":
		c.Owner, c.State = volume.Annotations[record.AnnRetiredBy], Retired
	case claim.Annotations[record.AnnProjectedTo] != "":
		c.Owner, c.State = claim.Annotations[record.AnnProjectedTo], Projected
		return c
	default:
		return c
	}

	stored, err := p.records.UpperVolume(volume)
	if stored != nil {
		c.LowerNamespace, c.LowerClaim, c.LowerVolume = stored.LowerClaim.Namespace, stored.LowerClaim.Name, stored.LowerVolume.Name
	}
	switch {
	case c.State == Retired:
	case err != nil:
		c.State = Damaged
	case stored == nil:
		c.Owner = "" // The marks are somebody's copy.
	case volume.Annotations[record.AnnLost] != "":
		c.State = Lost
	case claim.Status.Phase == corev1.ClaimPending:
		c.State = Pending
	case stored.LowerVolume.Name == "":
		c.State = BoundWithoutDisk
	default:
		c.State = Bound
	}
	return c
}

func (p *pair) meantForSyncer(claim *pvc) bool {
	provisioner := cmp.Or(claim.Annotations[volumehelper.AnnStorageProvisioner], claim.Annotations[volumehelper.AnnBetaStorageProvisioner])
	class := p.upper.classes.named(volumehelper.GetPersistentVolumeClaimClass(claim))
	return record.ForSyncers(provisioner) || class != nil && record.ForSyncers(class.Provisioner)
}

func sizeOf(claim *pvc) resource.Quantity {
	if size, has := claim.Status.Capacity[corev1.ResourceStorage]; has {
		return size
	}
	return *claim.Spec.Resources.Requests.Storage()
}
