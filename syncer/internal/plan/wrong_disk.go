package plan

import "github.com/tandem/tandem/syncer/internal/record"

// The lower binder and scheduler give a claim any free volume that fits, whatever its data source. Such a disk has other
// data than the upper claim asked for, and so has one that has gone to another upper volume.

// boundElsewhere reports whether a lower claim with a data source names a volume that was not made for it. A populator
// makes its volume for a claim of its own.
func boundElsewhere(claim *pvc) bool {
	source, disk := DataSourceOf(&claim.Spec), claim.Spec.VolumeName
	return source != nil && !forPopulator(source) && disk != "" && !record.NamedAfter(disk, record.IDOf(claim))
}

// Unfilled reports whether a clone has yet to get its source's data. stored is nil unless the clone has our marks. A
// restored clone has a new UID, and a disk that is named after the stored one.
func Unfilled(clone *pvc, stored *record.LowerClaim) bool {
	disk := clone.Spec.VolumeName
	return disk == "" || stored != nil && stored.Origin == "" && boundElsewhere(clone) && !record.NamedAfter(disk, record.ClaimID{UID: stored.UID})
}

// boundUnfilled reports whether the lower claim has got a free volume in place of being filled.
func (w *World) boundUnfilled() bool {
	return w.DiskBound() && Unfilled(w.Lower.PersistentVolumeClaim, &w.Lower.Record) && !record.NamedAfter(w.Disk.Name, w.lastRecord().LowerClaim)
}

// filledUnderEarlierUID reports whether the lower claim has its data, and only a record can tell that from a free volume.
func (w *World) filledUnderEarlierUID() bool {
	return w.Lower.Record.Origin == "" && boundElsewhere(w.Lower.PersistentVolumeClaim) && w.Disk != nil && !w.DiskReplaced() &&
		(w.Disk.Name == w.Record.LowerVolume.Name || record.NamedAfter(w.Disk.Name, w.Record.LowerClaim))
}

// GotWrongDisk is boundUnfilled for a volume that was published before it had a disk.
func (w *World) GotWrongDisk() bool { return w.Record.LowerVolume.Name == "" && w.boundUnfilled() }

// leftUnfilled is GotWrongDisk for a lower claim that went before we saw it bound, and left only the disk to judge by.
func (w *World) leftUnfilled() bool {
	if w.Lower != nil || !w.Record.AwaitsFilling() {
		return false
	}
	return !record.NamedAfter(w.Disk.Name, w.Record.LowerClaim) && (w.DiskRecord == nil || !record.NamedAfter(w.Disk.Name, w.DiskRecord.LowerClaim))
}

// hasWrongDisk is what Record.WrongDisk is to say. The signs of it go with the lower claim, or with the marks below.
func (w *World) hasWrongDisk() bool {
	return w.Record.WrongDisk || w.GotWrongDisk() || w.DiskTaken || w.lowerServesAnother()
}

// UnmarkedInDoubt reports whether the recorded lower claim, which lacks our marks, may have other data than the volume's.
func (w *World) UnmarkedInDoubt() bool {
	return w.Record.Offered || w.Record.WrongDisk || w.Record.LowerVolume.Name == "" && boundElsewhere(w.Unmarked)
}
