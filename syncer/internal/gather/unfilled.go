package gather

import (
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// This file is the migration of unfilled volumes: clones and restores that an earlier release made Bound before they had
// their data. No new volume is one. A placeholder fills each, as it fills any lower claim with a data source. Until then its
// source has the only copy of its data, and stays.

func unfilled(w *plan.World) bool {
	return w.Record.Unfilled(w.Lower != nil && plan.DataSourceOf(&w.Lower.Spec) != nil)
}

// sourceOfUnfilled describes the source that the volume was made for, whatever its present claim names.
func (l look) sourceOfUnfilled(w *plan.World) {
	awaitsLowerClaim := w.Lower == nil && w.Claim != nil && w.Record != nil
	if awaitsLowerClaim && l.sourceIsBack(w) { // Its clones go by the old name.
		w.Target = plan.Target{Name: w.Record.LowerClaim.ObjectName(), NamespaceMissing: w.Target.NamespaceMissing}
	}
	if !unfilled(w) {
		return
	}
	if awaitsLowerClaim && !strings.Contains(w.Record.Source, "/") {
		w.Source = plan.Source{}
		if source, name := l.peekVolume(w.Record.Source), plan.CloneSourceOf(w.Claim); source != nil && name != "" {
			w.Source = l.sourceIn(w, source, cache.NewObjectName(w.Claim.Namespace, name))
		}
	}
	if w.Lower == nil {
		return
	}
	l.lowerMatch(w)
	switch handle := record.ParseHandle(w.Record.Source); {
	case handle != record.Handle{} && l.Snapshots != nil:
		w.Source = plan.Source{State: l.Snapshots.StateOfSource(l.r, w.Lower.PersistentVolumeClaim, handle)}
	case w.InUse():
		l.source(w)
	}
	if w.Source.Volume != "" && w.Record.Source != "" && w.Source.Volume != w.Record.Source {
		w.Source.State = plan.Replaced
	} else if w.Source.State == plan.Replaced && l.sourceIsRetired(w) {
		w.Source.State = plan.Intact
	}
}

// sourceIsBack reports whether the volume has unfilled clones, and its claim has the name by which they know it.
func (l look) sourceIsBack(w *plan.World) bool {
	clone, name := l.unfilledCloneOf(w), cache.MetaObjectToName(w.Claim)
	if volume := l.peekVolume(clone); volume != nil && volume.Spec.ClaimRef != nil {
		claim := l.peekClaim(record.NameIn(volume.Spec.ClaimRef))
		if claim != nil && cache.NewObjectName(claim.Namespace, plan.CloneSourceOf(claim)) == name {
			return true
		}
	}
	return clone != "" && w.DiskRecord != nil && w.DiskRecord.ClonedClaim.ObjectName() == name
}

// sourceIsRetired reports whether the lower claim that a clone names is still its source's, though Retire has taken its marks.
func (l look) sourceIsRetired(w *plan.World) bool {
	claim, volume := l.lowerClaim(w.Source.Lower), l.peekVolume(w.Record.Source)
	if claim == nil || volume == nil || record.OwnerOf(claim) != "" {
		return false
	}
	stored, _ := l.Records.UpperVolume(volume) // Reinstate reports a damaged record.
	return stored != nil && stored.LowerClaim == record.IDOf(claim)
}

// Next is plan.Next, but for an unfilled volume and its source.
func (g *Gatherer) Next(r *loop.Reader, w *plan.World) plan.Decision {
	l := look{g, r}
	if w.Damage == nil && unfilled(w) {
		if d, decided := planUnfilled(w); decided {
			return plan.Due(w, d)
		}
	}
	d := plan.Next(w)
	switch {
	case (d.Step == plan.PublishOffer || d.Step == plan.AcceptOffer) && l.offersASource(w):
		return plan.Resting(d.State).Warn(plan.ReasonOfferRefused,
			"the offer of lower claim %s is not taken: a clone has yet to be filled "+
				"from it: offer it once that clone is Bound in the lower cluster", cache.MetaObjectToName(w.Offers[0].Claim))
	case w.Record != nil && w.InUse() && w.Lower == nil && w.DiskRecord != nil && !w.Listed() && l.unfilledCloneOf(w) != "":
		// Its lower claim may have to wait for a namespace. Meanwhile the cluster that it was restored from must not destroy it.
		return plan.Due(w, plan.AddHolder(w).In(plan.Pending))
	case d.Step == plan.RecreateUpperVolume && w.DiskBound() && GotFreeVolume(w.Lower, w.Disk):
		return plan.Resting(plan.Lost).Warn(plan.ReasonLost, "lower claim %s got the free lower volume %s in place of being filled: "+
			"clone its source again, and then delete that lower claim", w.Lower.ID().ObjectName(), w.Disk.Name)
	case endsLowerClaim(w, d) && l.aloneKeepsSource(w):
		return plan.Resting(plan.Releasing).Warn(plan.ReasonDeletedBelow,
			"lower claim %s has yet to be filled, and stays because it alone "+
				"keeps its source %s for an upper cluster: restore that source and the claim in each upper cluster that has this "+
				"volume, and delete the volume in all but one. Deleting it in all gives up the data",
			w.Lower.ID().ObjectName(), w.Record.Source)
	case !givesUpSource(w, d) || plan.PhaseOf(w) == plan.Projection:
		return d
	}
	clone := l.unfilledCloneOf(w)
	switch {
	case clone == "":
		return d
	case w.DiskBound() && !record.Retained(w.Disk):
		return plan.Due(w, plan.Retain(w).In(plan.Releasing))
	}
	return plan.Resting(plan.Releasing).Tell(plan.ReasonWaiting,
		"the disk of volume %s stays until volume %s is filled from it: see the Events of that one's claim, or bind a claim with the same "+
			"data source to it. If this volume's lower claim is deleted, bind a claim of its old name to this volume first. "+
			"Deleting volume %[2]s gives up the data", w.Name, clone)
}

func planUnfilled(w *plan.World) (_ plan.Decision, decided bool) {
	stored := *w.Record
	if stored.Source == "" {
		stored.Source = w.Source.Volume
	}
	if w.Disk != nil && (w.DiskBound() || stored.LowerClaim.Is(w.Disk.Spec.ClaimRef)) {
		made := w.Disk.Name == record.ProvisionedName(stored.LowerClaim) || w.DiskBound() && w.DiskMadeForClaim()
		stored.WrongDisk = stored.WrongDisk || !made || w.Source.State == plan.Replaced
	}
	switch {
	case w.Source.State == plan.Unseen:
		return plan.Resting(plan.Pending), true
	case stored != *w.Record:
		return plan.EditRecord(w, plan.RecordDiskFate, func(r *record.UpperVolume) { *r = stored }).In(plan.Pending), true
	case w.Lower == nil && w.InUse() && stored.NeverHadData() && !w.Source.Pending && w.Source.Volume != stored.Source:
		return plan.Resting(plan.Lost).Warn(plan.ReasonLost,
			"volume %s has yet to be filled from %s: bind a claim to it that has that data source", w.Name, stored.Source), true
	}
	return plan.Decision{}, false
}

// GotFreeVolume reports whether a lower claim that was Bound upstairs before it had a disk got somebody else's.
func GotFreeVolume(lower *plan.LowerClaim, disk *pv) bool {
	if disk == nil || lower.Record.Origin != "" || lower.Record.Class != nil || plan.DataSourceOf(&lower.Spec) == nil {
		return false
	}
	filled := disk.Name == record.ProvisionedName(record.ClaimID{UID: lower.Record.UID}) ||
		(&plan.World{Lower: lower, Disk: disk}).DiskMadeForClaim()
	return !filled
}

func endsLowerClaim(w *plan.World, d plan.Decision) bool {
	ends := slices.Contains([]plan.Step{plan.DestroyLowerClaim, plan.DeleteLowerClaim, plan.LetDiskGo, plan.LetLowerClaimGo}, d.Step)
	return ends && w.Lower != nil && d.Object.GetUID() == w.Lower.UID
}

// aloneKeepsSource reports whether an unfilled lower claim is all that tells a syncer to keep its source.
func (l look) aloneKeepsSource(w *plan.World) bool {
	if !unfilled(w) || w.Lower.Spec.VolumeName != "" {
		return false
	}
	if givenUp := record.Terminating(w.Volume) || w.IsHolder() && !record.Keeps(w.Volume); givenUp && !w.InUse() {
		return false
	}
	source := w.Record.Source
	switch {
	case w.Shared(), !w.InUse() && !w.IsHolder() && !record.Keeps(w.Volume):
		return true // The latter was restored ahead of its claim, and would go with its lower claim.
	case record.ParseHandle(source) != record.Handle{}:
		return l.Snapshots == nil || !l.Snapshots.HeldHere(l.r, record.ParseHandle(source))
	}
	name := cache.NewObjectName(w.Lower.Namespace, plan.CloneSourceOf(w.Lower.PersistentVolumeClaim))
	onlyForOthers := func(disk *pv) bool {
		holders := ptr.Deref(l.Records.OwnDisk(disk, l.Owner), record.Disk{}).Holders
		if stored := l.Records.OwnLowerClaim(loop.Peek[*pvc](l.r, plan.TheLowerClaim, name), l.Owner); stored != nil {
			holders = stored.Holders
		}
		_, listed := holders.In(w.UpperCluster)
		return l.peekVolume(source) == nil || len(holders) > 0 && !listed
	}
	return source != "" && slices.ContainsFunc(l.disks(naming(name)), onlyForOthers)
}

// offersASource reports whether a pod of the claim could write to what an unfilled clone has yet to copy. After Retire, such a
// clone has no marks.
func (l look) offersASource(w *plan.World) bool {
	clones := loop.Find[*pvc](l.r, plan.TheLowerClaim, clonesOf(cache.MetaObjectToName(w.Offers[0].Claim)))
	goesBackToItsVolume := len(loop.Find[*pv](l.r, plan.TheUpperVolume, UnfilledFrom(w.Name))) > 0
	return !goesBackToItsVolume && slices.ContainsFunc(clones, func(clone *pvc) bool {
		stored := l.Records.OwnLowerClaim(clone, l.Owner)
		return clone.Spec.VolumeName == "" && (stored == nil || !stored.NeverHeld())
	})
}

// givesUpSource reports whether a step leads to the end of the disk or of its lower claim's name, or gives the disk to another claim.
func givesUpSource(w *plan.World, d plan.Decision) bool {
	if w.Record != nil && d.Step.Creates(plan.TheLowerClaim) {
		return cache.MetaObjectToName(d.Object) != w.Record.LowerClaim.ObjectName()
	}
	if w.Record != nil && w.InUse() && (w.Lower == nil || w.Lower.Record.UpperClaim.ObjectName() == cache.MetaObjectToName(w.Claim)) {
		return false // A lower claim that is deleted is made again under its name.
	}
	return endsLowerClaim(w, d) || slices.Contains([]plan.Step{
		plan.RestoreDiskPolicy, plan.RemoveHolder, plan.RemoveDiskHolder, plan.DeleteUpperVolume, plan.UnprotectUpperVolume,
	}, d.Step)
}

// nameIsASource reports whether a new claim has to leave the target's name alone, because an unfilled volume goes by it.
func (l look) nameIsASource(w *plan.World) bool {
	return w.Record == nil && l.unfilledClone(l.VolumeOf(w.Target.Occupant), w.Target.Name) != ""
}

// unfilledCloneOf names an upper volume that has yet to be filled from this one, or returns "".
func (l look) unfilledCloneOf(w *plan.World) string {
	var source cache.ObjectName
	if w.Lower != nil {
		source = w.Lower.ID().ObjectName()
	} else if w.Record != nil && w.Disk != nil {
		source = w.Record.LowerClaim.ObjectName()
	}
	return l.unfilledClone(w.Name, source)
}

// unfilledClone looks for a clone of an upper volume, or of its lower claim. Only the clone's lower claim speaks for a volume
// of another upper cluster, and for one of format version 1.
func (l look) unfilledClone(sourceVolume string, source cache.ObjectName) string {
	if clones := loop.Find[*pv](l.r, plan.TheUpperVolume, UnfilledFrom(sourceVolume)); len(clones) > 0 {
		return clones[0].Name
	}
	for _, claim := range loop.Find[*pvc](l.r, plan.TheLowerClaim, clonesOf(source)) {
		clone, _ := l.ours(claim) // Its own volume's reconcile reports a damaged record.
		if clone == nil {
			continue
		}
		volume := l.peekVolume(l.VolumeOf(claim))
		lacksData := claim.Spec.VolumeName == "" || volume == nil && GotFreeVolume(clone, l.peekDisk(claim.Spec.VolumeName))
		if lacksData && !clone.Record.NeverHeld() || l.Records.OwnUpperVolume(volume, l.Owner).Unfilled(true) {
			return l.VolumeOf(claim)
		}
	}
	return ""
}
