package gather

import (
	"errors"
	"regexp"
	"slices"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func (l look) lowerVolume(w *plan.World) {
	name := l.diskName(w)
	if name == "" {
		return
	}
	w.Disk = l.disk(name)
	if w.DiskRecord = l.recordOf(w, w.Disk); w.DiskRecord == nil && w.Disk != nil {
		other := l.Records.OwnDisk(w.Disk, "")
		w.DiskTaken = other != nil && other.LowerClaim.Is(w.Disk.Spec.ClaimRef)
	}
	if w.Lower == nil && w.DiskRecord != nil && w.DiskRecord.Projected {
		l.lowerClaim(w.DiskRecord.LowerClaim.ObjectName()) // Its absence is what a live read has to confirm.
	}
}

func (l look) diskName(w *plan.World) string {
	recorded := w.Record != nil && w.Record.LowerVolume.Name != ""
	switch {
	case w.Lower != nil && (w.Lower.Spec.VolumeName != "" || !recorded):
		return w.Lower.Spec.VolumeName
	case recorded:
		return w.Record.LowerVolume.Name
	case w.Record != nil:
		return l.unrecordedDisk(w)
	}
	if kept := l.disks(keptFor(w.Owner, w.Name)); w.Volume == nil && len(kept) > 0 {
		return kept[0].Name
	}
	return record.ProjectedVolumeName(w.Owner, w.Name)
}

// unrecordedDisk is for a lower claim that has gone before we saw it bound. A volume may still name it.
func (l look) unrecordedDisk(w *plan.World) string {
	last := w.Record.LowerClaim
	// A restore of the upper etcd may have undone the record of a later lower claim, whose disk we kept. A disk that never had a
	// holder's volume is an earlier lower claim's, and no pod was given it.
	for _, disk := range l.disks(keptFor(w.Owner, w.Name)) {
		stored := l.recordOf(w, disk)
		// DropHolder removes the holders, and format version 1 had none.
		mayHaveBeenHeld := stored != nil && (len(stored.Holders) == 0 || stored.Holders.NameAVolume())
		if mayHaveBeenHeld && !last.Is(disk.Spec.ClaimRef) {
			return disk.Name
		}
	}
	for _, disk := range append(loop.Answered[*pv](l.r, plan.TheLowerVolume), l.disks(releasedBy(last.UID))...) {
		if last.Is(disk.Spec.ClaimRef) {
			return disk.Name
		}
	}
	if !w.Record.Unprovisioned {
		loop.List[*pv](l.r, plan.TheLowerVolume, "") // Only a live list shows that there is none. Its volumes count as answered.
	}
	return ""
}

// diskNames reports whether a lower volume names a claim.
func (l look) diskNames(claim *plan.LowerClaim) bool {
	return slices.ContainsFunc(l.disks(naming(claim.ID().ObjectName())), func(disk *pv) bool {
		return claim.ID().Is(disk.Spec.ClaimRef) && !record.Terminating(disk)
	})
}

// directoryRetained reports whether another retained disk of a claim's namespace has that claim's name in its path or handle, as
// with csi-driver-nfs's subDir or local-path's pathPattern. That is a reason for care, and never makes anything ours.
func (l look) directoryRetained(claim *plan.LowerClaim) bool {
	word := regexp.MustCompile(`(^|[^a-z0-9])` + regexp.QuoteMeta(claim.Name) + `($|[^a-z0-9.-])`)
	for _, disk := range l.disks(loop.All) {
		ref := disk.Spec.ClaimRef
		ofAnother := ref == nil || ref.Namespace == claim.Namespace && !claim.ID().Is(ref)
		if ofAnother && record.Retained(disk) && word.MatchString(record.DiskOf(disk).Handle) {
			return l.peekDisk(disk.Name) != nil // A change of that disk now wakes us.
		}
	}
	return false
}

// recordOf returns nil unless the disk has our mark for this volume.
func (l look) recordOf(w *plan.World, disk *pv) *record.Disk {
	if disk == nil || record.DiskOwnerOf(disk) != w.Owner {
		return nil
	}
	stored, err := l.Records.Disk(disk)
	if w.Damage = errors.Join(w.Damage, err); stored == nil || stored.UpperVolume != w.Name {
		return nil
	}
	return stored
}

// OrphanedDisks returns the lower volumes that we retained, and that no upper volume leads to any more.
func (g *Gatherer) OrphanedDisks(r *loop.Reader) []*pv {
	return slices.DeleteFunc(look{g, r}.disks(releasedOf(g.Owner)), func(disk *pv) bool { return !g.IsOrphan(r, disk) })
}

// IsOrphan reports whether a lower volume is among the OrphanedDisks.
func (g *Gatherer) IsOrphan(r *loop.Reader, disk *pv) bool {
	stored := g.Records.OwnDisk(disk, g.Owner)
	left := record.Released(disk) && !record.Terminating(disk)
	if !left || stored == nil || stored.Projected || !stored.LowerClaim.Is(disk.Spec.ClaimRef) {
		return false
	}
	upper := g.Records.OwnUpperVolume(look{g, r}.peekVolume(stored.UpperVolume), g.Owner)
	return upper == nil || !upper.LowerVolume.Is(disk) && upper.LowerClaim != stored.LowerClaim
}
