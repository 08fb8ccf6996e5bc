package inspect

import (
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// world gathers an upper volume's objects as the owner's syncer does after a restart, so that the syncer's own plan
// says what is lost or orphaned. The syncer's options are unknown, so the plan's steps and Events mean nothing here.
func (p *pair) world(owner, name string) *plan.World {
	const everything = plan.TheUpperClaim | plan.TheUpperVolume | plan.TheLowerClaim | plan.TheLowerVolume
	w := &plan.World{
		Settings: &plan.Settings{Owner: owner, ServeNamespace: func(string) bool { return true }, CopyKey: syncer.DefaultCopyKey},
		Name:     name, Now: time.Now(), Live: everything, UpperCluster: p.upper.id, LowerCluster: p.lower.id,
	}
	if w.Volume = p.upper.volumes.named(name); w.Volume != nil && record.OwnerOf(w.Volume) == owner {
		w.Record, w.Damage = p.records.UpperVolume(w.Volume)
	} else if w.Volume != nil && !record.HasOldDiskMarks(w.Volume) {
		w.ForeignRecord, _ = p.records.UpperVolume(w.Volume) // It need have none.
	}
	p.gatherLowerClaims(w)
	p.gatherDisk(w)
	switch {
	case (w.Record != nil || w.Lower == nil) && w.Volume != nil && w.Volume.Spec.ClaimRef != nil:
		w.Claim = p.upper.claims[cache.NewObjectName(w.Volume.Spec.ClaimRef.Namespace, w.Volume.Spec.ClaimRef.Name)]
	case w.Record == nil && w.Lower != nil:
		w.Claim = p.upper.claims[w.Lower.Record.UpperClaim.ObjectName()]
	}
	w.Placement = plan.PlacedHere // Which nodes are the owner's is not stored.
	return w
}

func (p *pair) gatherLowerClaims(w *plan.World) {
	var all []*plan.LowerClaim
	for _, claim := range p.marked[w.Name] {
		if record.OwnerOf(claim) != w.Owner {
			continue
		}
		stored, err := p.records.LowerClaim(claim)
		if w.Damage = errors.Join(w.Damage, err); stored != nil {
			all = append(all, &plan.LowerClaim{PersistentVolumeClaim: claim, Record: *stored})
		} else if err == nil {
			w.Duplicates = append(w.Duplicates, claim)
		}
	}
	if w.Record != nil && !slices.ContainsFunc(all, func(c *plan.LowerClaim) bool { return c.ID() == w.Record.LowerClaim }) {
		if claim := p.lower.claims[w.Record.LowerClaim.ObjectName()]; claim != nil && claim.UID == w.Record.LowerClaim.UID {
			w.Unmarked = claim
		}
	}
	if w.Unmarked == nil {
		w.Lower, all = plan.ChooseLowerClaim(all, w.Record, p.lower.volumes.named)
	}
	for _, claim := range all {
		w.Strays = append(w.Strays, plan.Stray{LowerClaim: claim, Disk: p.lower.volumes.named(claim.Spec.VolumeName)})
	}
}

func (p *pair) gatherDisk(w *plan.World) {
	switch {
	case w.Lower != nil && w.Lower.Spec.VolumeName != "":
		w.Disk = p.lower.volumes.named(w.Lower.Spec.VolumeName)
	case w.Record == nil:
	case w.Record.LowerVolume.Name != "":
		w.Disk = p.lower.volumes.named(w.Record.LowerVolume.Name)
	case w.Lower == nil:
		// The lower claim has gone before it was recorded as bound. A volume may still name it.
		for _, disk := range p.lower.volumes {
			if w.Record.LowerClaim.Is(disk.Spec.ClaimRef) {
				w.Disk = disk
			}
		}
	}
	if w.Disk == nil || record.DiskOwnerOf(w.Disk) == "" {
		return
	}
	stored, err := p.records.Disk(w.Disk)
	ours := record.DiskOwnerOf(w.Disk) == w.Owner
	switch {
	case ours && err != nil:
		w.Damage = errors.Join(w.Damage, err)
	case stored == nil:
	case ours && stored.UpperVolume == w.Name:
		w.DiskRecord = stored
	default:
		w.DiskTaken = stored.LowerClaim.Is(w.Disk.Spec.ClaimRef)
	}
}

// verdict is the state that the syncer would give the volume, once it had dealt with any further lower claims.
func verdict(w *plan.World) plan.State {
	if projected(w) {
		return plan.Projected
	}
	if state := plan.Next(w).State; state != plan.Unknown {
		return state
	}
	alone := *w
	alone.Strays, alone.Duplicates = nil, nil
	return plan.Next(&alone).State
}

func projected(w *plan.World) bool {
	return w.Damage == nil && w.Lower != nil && w.Lower.Record.Origin == record.OriginProjected
}
