package volume

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// This file is the migration of unfilled volumes: clones and restores that an earlier release made Bound before they had
// their data. No new volume is one. A placeholder fills each, as it fills any lower claim with a data source. Until then its
// source has the only copy of its data, and stays.

const (
	indexUnfilled = record.KeyPrefix + "unfilled-volumes-by-source"
	indexClones   = record.KeyPrefix + "clones-by-source"
)

func (c *Controller) indexUnfilled() error {
	records := c.records // An informer keeps its index functions for good, and must not keep the Controller.
	return errors.Join(
		c.upper.Volumes.AddIndex(indexUnfilled, func(volume *pv) ([]string, error) {
			if !strings.Contains(volume.Annotations[record.AnnRecord], `"source":`) { // That spares nearly every record a parse.
				return nil, nil
			}
			if stored, _ := records.UpperVolume(volume); stored != nil && stored.Source != "" { // A reconcile reports a damaged record.
				return []string{stored.Source}, nil
			}
			return nil, nil
		}),
		c.lower.Claims.AddIndex(indexClones, func(claim *pvc) ([]string, error) {
			if source := plan.CloneSourceOf(claim); source != "" {
				return []string{cache.NewObjectName(claim.Namespace, source).String()}, nil
			}
			return nil, nil
		}))
}

// UnfilledFrom returns the upper volumes that have yet to be filled from an upper volume or a snapshot's handle.
func (c *Controller) UnfilledFrom(source string) []*pv {
	return c.upper.Volumes.ByIndex(indexUnfilled, source)
}

// unfilled takes a lower claim that may be nil. Format version 1 recorded no source.
func unfilled(stored *record.UpperVolume, lower *plan.LowerClaim) bool {
	return stored != nil && stored.LowerVolume.Name == "" && (stored.Source != "" || lower != nil && plan.DataSourceOf(&lower.Spec) != nil)
}

// gatherUnfilled describes the source that the volume was made for, whatever its present claim names.
func (p *pass) gatherUnfilled(w *plan.World) {
	sourceIsBack := w.Lower == nil && w.Claim != nil && w.DiskRecord != nil && w.DiskRecord.ClonedClaim.ObjectName() == cache.MetaObjectToName(w.Claim)
	if sourceIsBack && w.Record != nil && p.unfilledCloneOf(w) != "" {
		w.Target = plan.Target{Name: w.Record.LowerClaim.ObjectName(), NamespaceMissing: w.Target.NamespaceMissing} // Its clones go by that name.
	}
	if !unfilled(w.Record, w.Lower) {
		return
	}
	if w.Lower == nil && w.Claim != nil && !strings.Contains(w.Record.Source, "/") {
		w.Source = plan.Source{}
		if source, name := p.upper.Volumes.Get(cluster.Named(w.Record.Source)), plan.CloneSourceOf(w.Claim); source != nil && name != "" {
			w.Source = p.sourceIn(source, cache.NewObjectName(w.Claim.Namespace, name))
		}
	}
	if w.Lower == nil {
		return
	}
	p.gatherLowerMatch(w, w.Lower.PersistentVolumeClaim)
	switch handle := record.ParseHandle(w.Record.Source); {
	case handle != record.Handle{} && p.Snapshots != nil:
		p.await(theUpperSnapshot, cluster.Named(handle.LowerContent))
		p.await(theUpperSnapshot, cache.ObjectName{})
		w.Source = plan.Source{State: p.Snapshots.StateOfSource(w.Lower.PersistentVolumeClaim, handle)}
	case w.Claim != nil && w.InUse():
		p.gatherSource(w)
	}
	if w.Source.Volume != "" && w.Record.Source != "" && w.Source.Volume != w.Record.Source {
		w.Source.State = plan.Replaced
	}
}

// planAroundUnfilled is plan.Next, but for an unfilled volume and its source.
func (p *pass) planAroundUnfilled(w *plan.World) plan.Decision {
	if w.Damage == nil && unfilled(w.Record, w.Lower) {
		if d, decided := planUnfilled(w); decided {
			return plan.Checked(w, d)
		}
	}
	d := plan.Next(w)
	intent := d
	if d.Step == plan.ReadLive { // A step that is held back is not worth its reads.
		asIfRead := *w
		asIfRead.Live = ^plan.Objects(0)
		intent = plan.Next(&asIfRead)
	}
	switch {
	case intent.Step == plan.RecreateUpperVolume && w.DiskBound() && gotFreeVolume(w.Lower, w.Disk):
		return plan.Resting(plan.Lost).Warn(plan.ReasonLost, "lower claim %s got the free lower volume %s in place of being filled: "+
			"clone its source again, and then delete that lower claim", w.Lower.ID().ObjectName(), w.Disk.Name)
	case endsLowerClaim(w, intent) && p.aloneKeepsSource(w):
		return plan.Resting(plan.Releasing).Warn(plan.ReasonDeletedBelow, "lower claim %s has yet to be filled, and stays because it alone "+
			"keeps its source %s for an upper cluster: restore that source in each upper cluster that has this volume, and delete the "+
			"volume in all but one. Deleting it in all gives up the data", w.Lower.ID().ObjectName(), w.Record.Source)
	case !givesUpSource(w, intent):
		return d
	}
	clone := p.unfilledCloneOf(w)
	switch {
	case clone == "":
		return d
	case w.DiskBound() && !record.Retained(w.Disk):
		return plan.Checked(w, plan.Retain(w).In(plan.Releasing))
	}
	return plan.Resting(plan.Releasing).After(w.Patience).Tell(plan.ReasonWaiting,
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

// gotFreeVolume reports whether a lower claim that was Bound upstairs before it had a disk got somebody else's.
func gotFreeVolume(lower *plan.LowerClaim, disk *pv) bool {
	if disk == nil || lower.Record.Origin != "" || lower.Record.Class != nil || plan.DataSourceOf(&lower.Spec) == nil {
		return false
	}
	filled := disk.Name == record.ProvisionedName(record.ClaimID{UID: lower.Record.UID}) || (&plan.World{Lower: lower, Disk: disk}).DiskMadeForClaim()
	return !filled
}

func endsLowerClaim(w *plan.World, d plan.Decision) bool {
	ends := slices.Contains([]plan.Step{plan.DestroyLowerClaim, plan.DeleteLowerClaim, plan.LetDiskGo, plan.LetLowerClaimGo}, d.Step)
	return ends && w.Lower != nil && d.Claim.UID == w.Lower.UID
}

// aloneKeepsSource reports whether an unfilled lower claim is all that tells another upper cluster's syncer to keep its source.
func (p *pass) aloneKeepsSource(w *plan.World) bool {
	if !unfilled(w.Record, w.Lower) || w.Lower.Spec.VolumeName != "" || !w.InUse() && (record.Terminating(w.Volume) || w.Holds() && !record.Keeps(w.Volume)) {
		return false
	}
	switch source := w.Record.Source; {
	case w.Shared():
		return true
	case record.ParseHandle(source) != record.Handle{}:
		return w.Claim == nil || p.Snapshots == nil || p.Snapshots.Source(w.Claim, false).Volume != source
	default:
		name := cache.NewObjectName(w.Lower.Namespace, plan.CloneSourceOf(w.Lower.PersistentVolumeClaim))
		hasDisk := slices.ContainsFunc(p.lower.Volumes.List(), func(disk *pv) bool {
			return disk.Spec.ClaimRef != nil && cache.NewObjectName(disk.Spec.ClaimRef.Namespace, disk.Spec.ClaimRef.Name) == name
		})
		return source != "" && hasDisk && p.upper.Volumes.Get(cluster.Named(source)) == nil
	}
}

// givesUpSource reports whether a step leads to the end of the disk or of its lower claim's name, or gives the disk to another claim.
func givesUpSource(w *plan.World, d plan.Decision) bool {
	if w.Record != nil && d.Step.Creates(plan.TheLowerClaim) {
		return cache.MetaObjectToName(d.Claim) != w.Record.LowerClaim.ObjectName()
	}
	if w.Record != nil && w.InUse() && (w.Lower == nil || w.Lower.Record.UpperClaim.ObjectName() == cache.MetaObjectToName(w.Claim)) {
		return false // A lower claim that is deleted is made again under its name.
	}
	return endsLowerClaim(w, d) || slices.Contains([]plan.Step{
		plan.RestoreDiskPolicy, plan.RemoveHolder, plan.RemoveDiskHolder, plan.DeleteUpperVolume, plan.UnprotectUpperVolume,
	}, d.Step)
}

// nameIsASource reports whether a new claim has to leave a lower name alone, because an unfilled volume goes by it.
func (p *pass) nameIsASource(w *plan.World, t plan.Target) bool {
	return w.Record == nil && p.unfilledClone(p.upperVolumeOf(t.Occupant), t.Name) != ""
}

// unfilledCloneOf names an upper volume that has yet to be filled from this one, or returns "".
func (p *pass) unfilledCloneOf(w *plan.World) string {
	var source cache.ObjectName
	if w.Lower != nil {
		source = w.Lower.ID().ObjectName()
	} else if w.Record != nil && w.Disk != nil {
		source = w.Record.LowerClaim.ObjectName()
	}
	return p.unfilledClone(w.Name, source)
}

// unfilledClone looks for a clone of an upper volume, or of its lower claim. Only the clone's lower claim speaks for a volume
// of another upper cluster, and for one of format version 1.
func (p *pass) unfilledClone(sourceVolume string, source cache.ObjectName) string {
	if clones := p.UnfilledFrom(sourceVolume); len(clones) > 0 {
		p.await(plan.TheUpperVolume, cluster.Named(clones[0].Name))
		return clones[0].Name
	}
	for _, claim := range p.lower.Claims.ByIndex(indexClones, source.String()) {
		clone, _ := p.ours(claim) // Its own volume's reconcile reports a damaged record.
		if clone == nil {
			continue
		}
		name := cluster.Named(claim.Annotations[record.AnnUpperVolume])
		volume := p.upper.Volumes.Get(name)
		lacksData := claim.Spec.VolumeName == "" || gotFreeVolume(clone, p.lower.Volumes.Get(cluster.Named(claim.Spec.VolumeName)))
		if lacksData && !clone.Record.NeverHeld() && (volume == nil || claim.Spec.VolumeName == "") || volume != nil && unfilled(p.records.OwnUpperVolume(volume, p.Owner), clone) {
			p.await(plan.TheLowerClaim, clone.ID().ObjectName())
			p.await(plan.TheUpperVolume, name)
			return name.Name
		}
	}
	return ""
}
