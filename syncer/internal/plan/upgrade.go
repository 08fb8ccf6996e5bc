package plan

import "github.com/tandem/tandem/syncer/internal/record"

// OrUpgrade returns d if that is a step. Otherwise, if there is something to bring up to the present format, it
// returns that step, or asks for a turn in which to take it. So a migration never keeps a claim waiting.
func OrUpgrade(w *World, d Decision, upgrade func(*World) Decision) Decision {
	if d.Step != NoStep {
		return d
	}
	switch step := FirstOf(w, d.State, upgrade); {
	case step.Step == NoStep:
		return d.or(step)
	case w.Unhurried:
		return step
	}
	d.Outdated = true
	return d
}

// upgrade stores what format version 1 lacks. The lower claim comes first, since that keeps a replica of the earlier
// release from acting on the volume.
func upgrade(w *World) Decision {
	switch {
	case w.Record == nil || !w.mayProtect():
		return Decision{}
	case w.Lower != nil && w.Lower.Record.Old() && w.InUse():
		return recordHolder(w)
	case w.DiskRecord == nil || !w.diskOurs() || !record.Retained(w.Disk):
		return Decision{}
	case w.Lower == nil && w.Record.Old() && (w.keepsAsHolder() || w.DiskRecord.Old()):
		return rewriteVolume(w)
	case w.Lower == nil && w.keepsAsHolder():
		return setHolders(w, RecordHolder, RecordDiskHolder, w.Holders().With(w.asHolder()))
	case w.DiskRecord.Old():
		return Retain(w)
	}
	return Decision{}
}

// upgradeCanWait reports whether a volume in use has only records of version 1, and nothing is about to happen to it.
func (w *World) upgradeCanWait() bool {
	return w.Lower.Record.Old() && w.Record.Old() && !w.Shared() && !record.Terminating(w.Claim) && !record.Terminating(w.Volume)
}

// Rewrite stores the lower claim's record in the present format.
func Rewrite(w *World) Decision { return send(w, SendMetadata, func(*pvc, *record.LowerClaim) {}) }

// rewriteVolume keeps a replica of the earlier release away from a kept disk that has no lower claim. That release does
// not know the disk's new keys, and would put the old ones back for ever, without the former policy.
func rewriteVolume(w *World) Decision {
	return PatchVolume(UpdateUpperVolume, w.Volume, func(v *pv) { w.Record.Mark(&v.ObjectMeta, w.Owner) })
}
