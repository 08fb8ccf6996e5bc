package volume

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The indexes are shared by all syncers on an informer, so none depends on an owner. An entry costs some 300 bytes,
// which is why all but the first leave out the objects that are bound.
const (
	indexByUpperVolume = record.KeyPrefix + "lower-claims-by-upper-volume"
	indexUnboundClaims = record.KeyPrefix + "unbound-claims-by-class"
	indexFreeVolumes   = record.KeyPrefix + "free-volumes"
	indexLooseDisks    = record.KeyPrefix + "loose-lower-volumes"
	indexOffers        = record.KeyPrefix + "offered-claims"
)

func byUpperVolume(claim *pvc) ([]string, error) {
	if name := claim.Annotations[record.AnnUpperVolume]; name != "" {
		return []string{name}, nil
	}
	return nil, nil
}

// anyOffer is the value under which indexOffers has every offered claim. No well-formed offer reads like it.
const anyOffer = ""

func byOffer(claim *pvc) ([]string, error) {
	if value, offered := claim.Annotations[record.AnnOffer]; offered {
		return []string{anyOffer, value}, nil
	}
	return nil, nil
}

func unboundByClass(claim *pvc) ([]string, error) {
	if claim.Spec.VolumeName != "" {
		return nil, nil
	}
	values := []string{volumehelper.GetPersistentVolumeClaimClass(claim)}
	if plan.DataSourceOf(&claim.Spec) != nil {
		values = append(values, withSourceIn(claim.Namespace))
	}
	return values, nil
}

// withSourceIn is a value of indexUnboundClaims that no class's name reads like.
func withSourceIn(namespace string) string { return "with a source in " + namespace }

func freeOfClass(class string) string            { return "class " + class }
func freeForClaim(namespace, name string) string { return "claim " + namespace + "/" + name }

func freeVolumes(volume *pv) ([]string, error) {
	switch ref := volume.Spec.ClaimRef; {
	case ref == nil:
		return []string{freeOfClass(volumehelper.GetPersistentVolumeClass(volume))}, nil
	case ref.UID == "" || record.OwnerOf(volume) == "" && volume.Status.Phase != corev1.VolumeBound,
		volume.Annotations[volumehelper.AnnBoundByController] != "": // The binder writes the claim last.
		return []string{freeForClaim(ref.Namespace, ref.Name)}, nil
	}
	return nil, nil
}

func looseOfClaim(uid types.UID) string { return "claim " + string(uid) }
func looseOfOwner(owner string) string  { return "owner " + owner }

func looseOfVolume(owner, upperVolume string) string { return "volume " + owner + "/" + upperVolume }

// looseDisks holds on to no Controller, since an informer keeps its index functions for good.
func looseDisks(records *record.Reader) cache.TypedIndexFunc[*pv] {
	return func(disk *pv) (values []string, _ error) {
		ref, owner := disk.Spec.ClaimRef, record.DiskOwnerOf(disk)
		released := ref != nil && ref.UID != "" && (disk.Status.Phase == corev1.VolumeReleased || disk.Status.Phase == corev1.VolumeFailed)
		if released {
			values = []string{looseOfClaim(ref.UID), looseOfOwner(owner)}
		}
		if owner == "" {
			return values, nil
		}
		// The binder may not have said Released yet. A reconcile reports a damaged record.
		if stored, _ := records.Disk(disk); stored != nil && (released || stored.Leaving) {
			values = append(values, looseOfVolume(owner, stored.UpperVolume))
		}
		return values, nil
	}
}

func (c *Controller) addIndexes() error {
	return errors.Join(
		c.upper.Claims.AddIndex(indexUnboundClaims, unboundByClass),
		c.upper.Volumes.AddIndex(indexFreeVolumes, freeVolumes),
		c.indexUnfilled(),
		c.lower.Claims.AddIndex(indexByUpperVolume, byUpperVolume),
		c.lower.Claims.AddIndex(indexOffers, byOffer),
		c.lower.Volumes.AddIndex(indexLooseDisks, looseDisks(c.records)),
		c.lower.Volumes.AddIndex(indexFreeVolumes, freeVolumes),
	)
}
