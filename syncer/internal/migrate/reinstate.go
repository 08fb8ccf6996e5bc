package migrate

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Reinstate does the work of syncer.Syncer.Reinstate. It stores no holder's volume: the controller does, on live reads.
func (p *Pair) Reinstate(ctx context.Context, dryRun bool) ([]Result, error) {
	c, err := p.begin(ctx, dryRun)
	if err != nil {
		return nil, fmt.Errorf("list what there is to reinstate: %w", err)
	}
	if err := p.mismatch(c.upper, c.lower); err != nil {
		return nil, fmt.Errorf("nothing is reinstated: %w", err)
	}
	r := reinstatement{call: c, recordedBy: map[record.ClaimID]int{}}
	for _, volume := range c.upper.Volumes {
		if stored := ownOrRetired(p.Records, volume, p.Owner); stored != nil && !stored.WrongDisk {
			r.recordedBy[stored.LowerClaim]++
		}
	}
	for _, volume := range record.Sorted(c.upper.Volumes) {
		switch disk := c.lower.Volumes[cluster.Named(record.ProjectedVolumeName(p.Owner, volume.Name))]; {
		case record.OwnerOf(volume) != "":
		case volume.Annotations[record.AnnRetiredBy] == p.Owner:
			r.takeVolume(ctx, volume)
		case disk != nil:
			r.takeProjection(ctx, volume, disk)
		}
	}
	return c.results, c.incomplete("reinstatement")
}

// reinstatement is one call of Reinstate.
type reinstatement struct {
	*call
	// recordedBy counts the volumes that take a lower claim for theirs. One may have been restored after an offer.
	recordedBy map[record.ClaimID]int
}

// takeVolume marks the lower claim first. If the process dies in between, that claim is an orphan which is never
// deleted, since its upper volume exists.
func (r *reinstatement) takeVolume(ctx context.Context, volume *pv) {
	stored := ownOrRetired(r.Records, volume, r.Owner)
	if stored == nil {
		r.add(Result{UpperVolume: volume.Name, Skipped: "it has no record of its disk: offer a lower claim to its claim"})
		return
	}
	result := Result{UpperVolume: volume.Name, LowerClaim: stored.LowerClaim.ObjectName()}
	claim := r.lower.Claims[result.LowerClaim]
	if claim != nil && claim.UID != stored.LowerClaim.UID {
		claim = nil
	}
	if result.Skipped = r.objection(volume, stored, claim); result.Skipped == "" {
		if claim != nil && record.OwnerOf(claim) == "" {
			origin := record.OriginAdopted
			if stored.Unfilled(false) {
				origin = "" // Its disk has to be one that is made for it.
			}
			result.Err = r.takeClaim(ctx, claim, volume, origin)
		}
		if result.Err == nil {
			result.Err = edit(ctx, r.dryRun, r.Upper.Volumes, volume, func(v *pv) { stored.TakeOver(v, r.Owner) })
		}
	}
	r.add(result)
}

// objection is why a retired volume cannot be taken, if it cannot. claim is the very one that it records, or nil.
func (r *reinstatement) objection(volume *pv, stored *record.UpperVolume, claim *pvc) string {
	upper, disk := r.upper.ClaimOf(volume), r.diskOf(stored)
	unmarked := claim != nil && record.OwnerOf(claim) == ""
	switch {
	case record.Terminating(volume) || claim != nil && record.Terminating(claim):
		return "it or its lower claim is being deleted"
	case claim != nil && r.servesAnother(claim, volume):
		return fmt.Sprintf("its lower claim is owned by %q, for another volume", record.OwnerOf(claim))
	case stored.WrongDisk:
		return "the lower claim that it records has other data than its own: offer a lower claim that has its data to its claim"
	case r.recordedBy[stored.LowerClaim] > 1 && (claim == nil || unmarked):
		return "another volume records the same lower claim: offer that to the claim whose data it has"
	case unmarked && (upper == nil || r.MapNamespace(upper.Namespace) != claim.Namespace):
		return "its claim has gone, and its lower claim may have other users: offer that to a new claim"
	case unmarked && stored.Offered &&
		claim.Annotations[record.AnnOffer] != record.Offer{Owner: r.Owner, To: cache.MetaObjectToName(upper)}.String():
		return "its lower claim may never have been ours, and is no longer offered to its claim: ask whoever keeps it for a new offer"
	case stored.LowerVolume.Name == "" && (claim != nil || stored.Unprovisioned):
		return "" // It had no disk yet.
	case disk == nil:
		return "its disk is gone: offer a lower claim that has the data to its claim"
	case record.DiskOwnerOf(disk) != "" && record.DiskOwnerOf(disk) != r.Owner:
		return fmt.Sprintf("its disk is owned by %q", record.DiskOwnerOf(disk))
	case !stored.LowerClaim.Is(disk.Spec.ClaimRef):
		return "its disk has been given to another lower claim, or freed for one, and may have somebody else's data by now: " +
			"if it has not, offer that claim to its claim"
	}
	return ""
}

// diskOf returns the recorded disk or, if none was recorded, the one that names the recorded lower claim. It may be nil.
func (r *reinstatement) diskOf(stored *record.UpperVolume) *pv {
	if name := stored.LowerVolume.Name; name != "" {
		if disk := r.lower.Volumes[cluster.Named(name)]; disk != nil && stored.LowerVolume.Is(disk) {
			return disk
		}
		return nil
	}
	for _, disk := range r.lower.Volumes {
		if stored.LowerClaim.Is(disk.Spec.ClaimRef) {
			return disk
		}
	}
	return nil
}

// takeProjection marks the lower claim first: a projected volume of ours that has no such claim is deleted.
func (r *reinstatement) takeProjection(ctx context.Context, volume, disk *pv) {
	claim := r.lower.ClaimOf(disk)
	if record.DiskOwnerOf(disk) != "" || claim == nil {
		return
	}
	result := Result{UpperVolume: volume.Name, LowerClaim: cache.MetaObjectToName(claim)}
	switch owner := record.OwnerOf(claim); {
	case r.servesAnother(claim, volume):
		result.Skipped = fmt.Sprintf("its lower claim is owned by %q, for another volume", owner)
	case r.upper.ClaimOf(volume) == nil:
		result.Skipped = "it was projected, and no longer has a claim"
	case !record.Retained(disk) || record.DiskOf(disk).Handle != record.DiskOf(volume).Handle ||
		!equality.Semantic.DeepEqual(disk.Spec.AccessModes, volume.Spec.AccessModes):
		result.Skipped = "its projection has been changed"
	default:
		if owner == "" {
			result.Err = r.takeClaim(ctx, claim, volume, record.OriginProjected)
		}
		if result.Err == nil {
			result.Err = edit(ctx, r.dryRun, r.Lower.Volumes, disk, func(v *pv) {
				record.Disk{UpperVolume: volume.Name, LowerClaim: record.IDOf(claim), Projected: true}.Mark(&v.ObjectMeta, r.Owner)
			})
		}
	}
	r.add(result)
}

func (r *reinstatement) takeClaim(ctx context.Context, claim *pvc, volume *pv, origin record.Origin) error {
	stored := record.LowerClaim{UpperClaim: record.IDOf(r.upper.ClaimOf(volume)), Holders: record.Holders{{Cluster: r.upper.ID}},
		Origin: origin, Retain: true}
	if record.AttributeClassOf(&claim.Spec) != "" && volume.Spec.VolumeAttributesClassName != nil {
		stored.Sent.AttributeClass = *volume.Spec.VolumeAttributesClassName
	}
	return edit(ctx, r.dryRun, r.Lower.Claims, claim, func(c *pvc) {
		stored.TakeOver(c, r.Owner, volume.Name, !r.DisableLowerFinalizer && origin != record.OriginProjected)
	})
}
