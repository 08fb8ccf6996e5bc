package migrate

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Retire does the work of syncer.Syncer.Retire, once the controllers have stopped. If the clusters belong together, it
// also has each capability let go of its own.
func (p *Pair) Retire(ctx context.Context, dryRun, lowerIsGone bool, capabilities []func(context.Context) error) ([]Result, error) {
	upper, err := p.Upper.Survey(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the upper cluster: %w", err)
	}
	lower, lowerErr := p.Lower.Survey(ctx)
	if lowerErr == nil {
		if err := p.mismatch(upper, lower); err != nil {
			return nil, fmt.Errorf("nothing is retired: %w", err)
		}
	}
	r := retirement{call: call{Pair: p, dryRun: dryRun, upper: upper, lower: lower}, listed: sets.New[cache.ObjectName]()}
	switch r.letUpperGo(ctx); {
	case len(r.errs) > 0:
		// An upper volume that is still ours would take its unmarked lower claim for lost.
	case lowerErr != nil:
		r.fail(fmt.Errorf("the upper volumes are let go, but their disks are not set to Retain, so they keep our finalizer "+
			"unless you say that the lower cluster is gone for good: %w", lowerErr))
	default:
		r.letLowerGo(ctx)
	}
	if !dryRun {
		if len(r.errs) == 0 || lowerIsGone && lowerErr != nil {
			r.unprotectUpper(ctx)
		}
		for _, retire := range capabilities {
			r.fail(retire(ctx))
		}
	}
	return r.results, r.incomplete("retirement")
}

// retirement is one call of Retire.
type retirement struct {
	call
	// listed is the lower claims that have a result.
	listed sets.Set[cache.ObjectName]
}

func (r *retirement) letUpperGo(ctx context.Context) {
	for _, volume := range record.Sorted(r.upper.Volumes) {
		if record.OwnerOf(volume) != r.Owner {
			continue
		}
		result := Result{UpperVolume: volume.Name}
		stored, err := r.Records.UpperVolume(volume) // Letting go needs no record.
		if stored == nil && err == nil {
			continue // It is somebody's copy.
		} else if stored != nil {
			result.LowerClaim = stored.LowerClaim.ObjectName()
			r.listed.Insert(result.LowerClaim)
		}
		// The record stays, since it tells where the disk is.
		result.Err = edit(ctx, r.dryRun, r.Upper.Volumes, volume, func(v *pv) {
			v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			delete(v.Labels, record.LabelOwner)
			metav1.SetMetaDataAnnotation(&v.ObjectMeta, record.AnnRetiredBy, r.Owner)
			if stored != nil && stored.FormerProvisioner != "" {
				v.Annotations[volumehelper.AnnDynamicallyProvisioned] = stored.FormerProvisioner
			}
		})
		r.add(result)
	}
	for _, claim := range record.Sorted(r.upper.Claims) {
		if claim.Annotations[record.AnnProjectedTo] == r.Owner {
			r.fail(edit(ctx, r.dryRun, r.Upper.Claims, claim, func(c *pvc) { delete(c.Annotations, record.AnnProjectedTo) }))
		}
	}
}

// unprotectUpper comes last. Until a disk says Retain, its upper volume is the only record that it must be kept.
func (r *retirement) unprotectUpper(ctx context.Context) {
	volumes, err := r.Upper.Volumes.ReadAll(ctx, "")
	r.fail(err)
	for _, volume := range record.Sorted(volumes) {
		if volume.Annotations[record.AnnRetiredBy] == r.Owner && record.OwnerOf(volume) == "" {
			r.fail(edit(ctx, false, r.Upper.Volumes, volume,
				func(v *pv) { record.SetFinalizer(&v.ObjectMeta, record.VolumeFinalizer, false) }))
		}
	}
}

func (r *retirement) letLowerGo(ctx context.Context) {
	for _, claim := range record.Sorted(r.lower.Claims) {
		if record.OwnerOf(claim) != r.Owner {
			continue
		}
		name := cache.MetaObjectToName(claim)
		result := Result{UpperVolume: claim.Annotations[record.AnnUpperVolume], LowerClaim: name}
		if result.Skipped, result.Err = r.letClaimGo(ctx, claim); !r.listed.Has(name) || result.Err != nil {
			r.add(result)
		}
	}
	for _, disk := range record.Sorted(r.lower.Volumes) {
		if record.DiskOwnerOf(disk) != r.Owner {
			continue
		}
		if stored, err := r.Records.Disk(disk); err != nil {
			r.fail(r.letDiskGo(ctx, disk, nil))
		} else if stored != nil && !r.onlyOthers(stored.Holders) {
			r.fail(r.letDiskGo(ctx, disk, stored.Holders))
		}
	}
}

// onlyOthers reports whether something is held, and not by this upper cluster.
func (r *retirement) onlyOthers(holders record.Holders) bool {
	_, listed := holders.In(r.upper.ID)
	return !listed && len(holders) > 0
}

// letClaimGo makes the disk safe first: without its marks, a repeated call would not find the claim again. A claim that
// another upper cluster holds too stays ours for that one.
func (r *retirement) letClaimGo(ctx context.Context, claim *pvc) (skipped string, err error) {
	stored, damage := r.Records.LowerClaim(claim)
	if stored == nil && damage == nil {
		return "it is not ours, and only has a copy of our marks",
			edit(ctx, r.dryRun, r.Lower.Claims, claim, func(c *pvc) { record.SetFinalizer(&c.ObjectMeta, record.ClaimFinalizer, false) })
	}
	rest := ptr.Deref(stored, record.LowerClaim{})
	holders := rest.Holders
	disk := r.lower.VolumeOf(claim)
	if disk != nil {
		delete(r.lower.Volumes, cluster.Named(disk.Name))
	}
	if r.onlyOthers(holders) {
		return "another upper cluster holds it", nil
	}
	if disk != nil {
		if err := r.letDiskGo(ctx, disk, holders); err != nil {
			return "", err
		}
	}
	return "", edit(ctx, r.dryRun, r.Lower.Claims, claim, func(c *pvc) {
		if !holders.Outside(r.upper.ID) {
			record.UnmarkClaim(&c.ObjectMeta)
			return
		}
		rest.Holders = holders.Without(r.upper.ID)
		rest.Mark(&c.ObjectMeta, r.Owner)
	})
}

// letDiskGo leaves a Retain that no syncer will undo.
func (r *retirement) letDiskGo(ctx context.Context, disk *pv, holders record.Holders) error {
	return edit(ctx, r.dryRun, r.Lower.Volumes, disk, func(v *pv) {
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		if record.DiskOwnerOf(disk) != r.Owner {
			return
		}
		record.UnmarkDisk(&v.ObjectMeta)
		if stored, _ := r.Records.Disk(disk); stored != nil && holders.Outside(r.upper.ID) {
			left := *stored
			left.Holders, left.FormerPolicy = holders.Without(r.upper.ID), ""
			left.Mark(&v.ObjectMeta, r.Owner)
		}
	})
}
