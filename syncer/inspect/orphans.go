package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Orphan is an object of the lower cluster that a syncer has marked, and that nothing upstairs accounts for.
type Orphan struct {
	// Kind is PersistentVolumeClaim, PersistentVolume, VolumeSnapshotContent or VolumeSnapshot.
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Owner     string `json:"owner"`

	// UpperNamespace and UpperClaim name what it was made for. Only a lower claim records that.
	UpperNamespace string `json:"upperNamespace,omitempty"`
	UpperClaim     string `json:"upperClaim,omitempty"`
	// UpperVolume is empty for a snapshot, and LowerVolume also if there is no disk.
	UpperVolume string `json:"upperVolume,omitempty"`
	LowerVolume string `json:"lowerVolume,omitempty"`

	Size resource.Quantity `json:"size"`
	// Created is when the object was made. When it became an orphan is not stored.
	Created time.Time `json:"created"`
	WayBack Advice    `json:"wayBack"`
}

// Orphans lists an owner's orphans, or with the empty owner everybody's: lower claims, then retained lower volumes, then
// snapshots if both clusters have Dynamic. Projections hold no data of their own, and are left out.
//
// It returns an error if what is stored in the clusters shows that they are swapped.
func Orphans(ctx context.Context, upper, lower syncer.Cluster, owner string) ([]Orphan, error) {
	p, err := surveyPair(ctx, upper, lower, "")
	if err != nil {
		return nil, err
	}
	if sign := p.swapped(owner); sign != "" {
		return nil, fmt.Errorf("inspect: the clusters are swapped, as %s shows: exchange the two", sign)
	}
	snapshots, err := p.orphanedSnapshots(ctx, upper.Dynamic, lower, owner)
	if err != nil {
		return nil, err
	}
	return slices.Concat(p.orphanedClaims(owner), p.orphanedDisks(owner), snapshots), nil
}

func (p *pair) orphanedClaims(owner string) (all []Orphan) {
	for _, claim := range p.lower.claims.sorted() {
		found, volume := record.OwnerOf(claim), claim.Annotations[record.AnnUpperVolume]
		if !record.OwnedBy(found, owner) || volume == "" || record.Terminating(claim) {
			continue
		}
		w := p.world(found, volume)
		if w.Lower != nil && w.Lower.UID == claim.UID && !projected(w) && plan.StateOf(w) == plan.Orphaned {
			all = append(all, orphanedClaim(w, w.Lower, p.wayBackOfClaim(w)))
		}
		if i := slices.IndexFunc(w.Strays, func(s plan.Stray) bool { return s.UID == claim.UID }); i >= 0 {
			all = append(all, orphanedClaim(w, w.Strays[i].LowerClaim, wayBackOfStray(w, w.Strays[i])))
		}
	}
	slices.SortStableFunc(all, func(a, b Orphan) int { return cmp.Compare(a.UpperVolume, b.UpperVolume) })
	return all
}

func orphanedClaim(w *plan.World, claim *plan.LowerClaim, wayBack Advice) Orphan {
	return Orphan{
		Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, Owner: w.Owner,
		UpperNamespace: claim.Record.UpperClaim.Namespace, UpperClaim: claim.Record.UpperClaim.Name, UpperVolume: w.Name,
		LowerVolume: claim.Spec.VolumeName,
		Size:        sizeOf(claim.PersistentVolumeClaim), Created: claim.CreationTimestamp.Time, WayBack: wayBack,
	}
}

// orphanedDisks lists the lower volumes that a syncer has retained, and whose lower claim has gone.
func (p *pair) orphanedDisks(owner string) (all []Orphan) {
	for _, disk := range p.lower.volumes.sorted() {
		found, stored := record.DiskOwnerOf(disk), p.records.OwnDisk(disk, owner)
		if stored == nil {
			continue
		}
		o := Orphan{
			Kind: "PersistentVolume", Name: disk.Name, Owner: found, UpperVolume: stored.UpperVolume, LowerVolume: disk.Name,
			Size: *disk.Spec.Capacity.Storage(), Created: disk.CreationTimestamp.Time,
		}
		switch w := p.world(found, stored.UpperVolume); {
		case p.gatherer(found).IsOrphan(loop.Look(p, w.Now), disk):
			o.WayBack = p.wayBackOfDisk(disk, stored, found)
		case w.Record != nil && w.Lower == nil && w.Disk == disk && plan.StateOf(w) == plan.Orphaned:
			o.WayBack = p.wayBackOfVolume(w)
		default:
			continue
		}
		all = append(all, o)
	}
	return all
}
