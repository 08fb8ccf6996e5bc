package search

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// This file follows volume/gather*.go function by function. It leaves out what no scenario has: damaged records, format
// version 1, projections, removed marks, offers, free volumes, missing namespaces, snapshots, capacity and topology.

type pass struct {
	*model
	job   *job
	sight sight
	track track
	// asked is the slots that a live read of each of the four objects would cover.
	asked  [plan.TheLowerVolume + 1]slotSet
	sought bool
}

// view is cluster.View.Get.
func (p *pass) view(object plan.Objects, where place) ref {
	at := p.slotOf(where)
	p.asked[object] |= 1 << at
	return p.sight.objects[at]
}

func (p *pass) viewLowerClaim(name string) *pvc {
	return p.claim(p.view(plan.TheLowerClaim, claimAt(p.job.lower, name)))
}

func (p *pass) viewDisk(name string) *pv {
	return p.volume(p.view(plan.TheLowerVolume, volumeAt(p.job.lower, name)))
}

func (p *pass) cachedClaim(c cluster, name string) *pvc {
	return p.claim(p.find(&p.sight.objects, claimAt(c, name)))
}

func (p *pass) gather() *plan.World {
	w := &plan.World{Settings: p.settings(p.job.owner), Name: p.job.volume, Now: now, Memory: p.track.Memory, UpperCluster: p.job.upper.id(), LowerCluster: p.job.lower.id()}
	w.Since, w.Unhurried, w.UpperClass = now, true, p.class(p.job.upper)

	if w.Volume = p.volume(p.view(plan.TheUpperVolume, volumeAt(p.job.upper, w.Name))); w.Volume != nil && record.OwnerOf(w.Volume) == p.job.owner {
		w.Record = must(p.records.UpperVolume(w.Volume))
	} else if w.Volume != nil {
		w.ForeignRecord = must(p.records.UpperVolume(w.Volume))
	}
	p.gatherLowerClaims(w)
	p.gatherDisk(w)
	w.Claim = p.claim(p.view(plan.TheUpperClaim, claimAt(p.job.upper, p.job.claim)))
	w.ForPod = w.Record != nil && w.InUse() && w.Claim.Status.Phase == corev1.ClaimBound // A pod is always trying.
	if w.Claim != nil && (w.Record == nil || w.Lower == nil) {
		p.gatherForProvisioning(w)
	}
	w.Failing = w.Lower != nil && p.fails(p.job.lower, w.Lower.PersistentVolumeClaim)
	for _, object := range []plan.Objects{plan.TheUpperClaim, plan.TheUpperVolume, plan.TheLowerClaim, plan.TheLowerVolume} {
		if p.asked[object]&^p.sight.answered == 0 {
			w.Live |= object
		}
	}
	if p.sought {
		w.Live &^= plan.TheLowerVolume
	}
	return w
}

func (p *pass) ours(claim *pvc) *plan.LowerClaim {
	if claim == nil || record.OwnerOf(claim) != p.job.owner {
		return nil
	}
	return &plan.LowerClaim{PersistentVolumeClaim: claim, Record: *must(p.records.LowerClaim(claim))}
}

func (p *pass) gatherLowerClaims(w *plan.World) {
	var names []string
	for at := range p.claims[p.job.lower].all {
		if claim := p.claim(p.sight.objects[at]); claim != nil && claim.Annotations[record.AnnUpperVolume] == w.Name {
			names = append(names, claim.Name)
		}
	}
	if w.Record != nil {
		names = append(names, w.Record.LowerClaim.Name)
	}
	if p.track.attempted.Name != "" {
		names = append(names, p.track.attempted.Name)
	}
	var all []*plan.LowerClaim
	for i, name := range names {
		if claim := p.viewLowerClaim(name); claim != nil && claim.Annotations[record.AnnUpperVolume] == w.Name && !slices.Contains(names[:i], name) {
			all = append(all, p.ours(claim))
		}
	}
	if !p.supersededByKeptDisk(w, all) {
		w.Lower, all = plan.ChooseLowerClaim(all, w.Record, p.viewDisk)
	}
	if w.Lower != nil {
		w.LowerClass = p.class(p.job.lower)
	}
	for _, claim := range all {
		s := plan.Stray{LowerClaim: claim, Class: p.class(p.job.lower), DiskComing: claim.Spec.VolumeName == "" && p.diskNames(claim)}
		if claim.Spec.VolumeName != "" {
			s.Disk = p.viewDisk(claim.Spec.VolumeName)
			s.DiskRecord = p.recordOf(s.Disk)
		}
		w.Strays = append(w.Strays, s)
	}
}

func (p *pass) diskNames(claim *plan.LowerClaim) bool {
	for at := range p.volumes[p.job.lower].all {
		if disk := p.volume(p.sight.objects[at]); disk != nil && claim.ID().Is(disk.Spec.ClaimRef) && !record.Terminating(disk) {
			return true
		}
	}
	return false
}

// keptDisks are those that are marked for this volume, and have lost their claim or are about to.
func (p *pass) keptDisks() (kept []*pv) {
	for at := range p.volumes[p.job.lower].all {
		disk := p.volume(p.sight.objects[at])
		if stored := p.recordOf(disk); stored != nil && (loose(disk) || stored.Leaving) {
			kept = append(kept, disk)
		}
	}
	return kept
}

func (p *pass) supersededByKeptDisk(w *plan.World, claims []*plan.LowerClaim) bool {
	if w.Volume != nil || len(claims) == 0 || slices.ContainsFunc(claims, func(c *plan.LowerClaim) bool { return c.Record.Holders.NameAVolume() }) {
		return false
	}
	return slices.ContainsFunc(p.keptDisks(), func(disk *pv) bool {
		return p.recordOf(disk).Holders.HeldFor(w.UpperCluster, claims[0].Record.UpperClaim.UID) && record.Retained(disk)
	})
}

func (p *pass) recordOf(disk *pv) *record.Disk {
	if disk == nil || record.DiskOwnerOf(disk) != p.job.owner {
		return nil
	}
	if stored := must(p.records.Disk(disk)); stored != nil && stored.UpperVolume == p.job.volume {
		return stored
	}
	return nil
}

func (p *pass) gatherDisk(w *plan.World) {
	var name string
	switch {
	case w.Lower != nil && (w.Lower.Spec.VolumeName != "" || w.Record == nil || w.Record.LowerVolume.Name == ""):
		name = w.Lower.Spec.VolumeName
	case w.Record == nil:
		for _, disk := range p.keptDisks() {
			if w.Volume == nil {
				name = disk.Name
			}
		}
	case w.Record.LowerVolume.Name != "":
		name = w.Record.LowerVolume.Name
	default:
		for at := range p.volumes[p.job.lower].all {
			disk := p.volume(p.sight.objects[at])
			if disk != nil && w.Record.LowerClaim.Is(disk.Spec.ClaimRef) && (loose(disk) || p.sight.answered.has(at)) {
				name = disk.Name
			}
		}
		for _, disk := range p.keptDisks() {
			if !w.Record.LowerClaim.Is(disk.Spec.ClaimRef) {
				name = disk.Name
			}
		}
		p.sought = name == "" && !w.Record.Unprovisioned && !p.sight.searched
	}
	if name != "" {
		w.Disk = p.viewDisk(name)
		if w.DiskRecord = p.recordOf(w.Disk); w.DiskRecord == nil && w.Disk != nil && record.DiskOwnerOf(w.Disk) != "" {
			w.DiskTaken = must(p.records.Disk(w.Disk)).LowerClaim.Is(w.Disk.Spec.ClaimRef)
		}
	}
}

func loose(disk *pv) bool {
	return disk.Spec.ClaimRef.UID != "" && disk.Status.Phase == corev1.VolumeReleased
}

func (p *pass) gatherForProvisioning(w *plan.World) {
	switch server, _ := record.ServerOf(w.Claim); cmp.Or(plan.SelectedNode(w.Claim), server) {
	case "":
	case p.job.node, p.job.owner:
		w.Placement = plan.PlacedHere
	default:
		w.Placement = plan.PlacedElsewhere
	}
	if w.Lower == nil {
		if above := p.ours(w.Claim); above != nil {
			w.Route = slices.Concat(above.Record.Route, above.Record.Holders.Clusters())
		}
		w.Target = p.targetFor(w)
	}
	p.gatherSource(w)
}

func (p *pass) gatherSource(w *plan.World) {
	switch name := plan.CloneSourceOf(w.Claim); {
	case name != "" && w.Lower == nil:
		w.Source = p.sourceNamed(name)
	case name != "":
		w.Source = p.sourceOf(w.Lower, name)
	}
}

func (p *pass) targetFor(w *plan.World) plan.Target {
	claim := record.IDOf(w.Claim)
	at := func(name cache.ObjectName) plan.Target {
		t := plan.Target{Name: name, Occupant: p.cachedClaim(p.job.lower, name.Name)}
		if occupant := p.ours(t.Occupant); occupant != nil {
			t.OccupantRecord = &occupant.Record
		}
		return t
	}
	name := record.LowerClaimName(p.job.owner, claim, namespace)
	if w.KeepsLowerName(namespace) {
		name = w.Record.LowerClaim.ObjectName()
	}
	t := at(name)
	if p.takenForGood(t) {
		p.viewLowerClaim(t.Name.Name)
		t = at(record.SpareClaimName(p.job.owner, claim, namespace, w.Name))
		t.Spare = true
	}
	return t
}

func (p *pass) takenForGood(t plan.Target) bool {
	if t.OccupantRecord == nil || t.OccupantRecord.Holders.Outside(p.job.upper.id()) {
		return false
	}
	volume := t.Occupant.Annotations[record.AnnUpperVolume]
	if volume == p.job.volume {
		return !record.Terminating(t.Occupant) // It is a stray, and so an orphan.
	}
	return slices.ContainsFunc(p.jobs, func(j job) bool { return j.volume == volume && p.sight.staying&(1<<j.index) != 0 })
}

func (p *pass) sourceOf(clone *plan.LowerClaim, upper string) plan.Source {
	s := plan.Source{Lower: cache.NewObjectName(namespace, plan.CloneSourceOf(clone.PersistentVolumeClaim))}
	if s.Lower.Name == "" {
		return plan.Source{}
	}
	switch source := p.ours(p.viewLowerClaim(s.Lower.Name)); {
	case source == nil:
		s.State = plan.Gone
	case source.Record.UpperClaim.Name != upper:
		s.State = plan.Replaced
	case !record.Terminating(source):
		s.Claim = source.PersistentVolumeClaim
	}
	return s
}

func (p *pass) sourceNamed(name string) plan.Source {
	claim := p.cachedClaim(p.job.upper, name)
	if claim == nil || claim.Spec.VolumeName == "" {
		return plan.Source{Pending: true}
	}
	volume := p.volume(p.find(&p.sight.objects, volumeAt(p.job.upper, claim.Spec.VolumeName)))
	if volume == nil || !record.IDOf(claim).Is(volume.Spec.ClaimRef) {
		return plan.Source{Pending: true}
	}
	return p.sourceIn(volume, name)
}

func (p *pass) sourceIn(volume *pv, name string) plan.Source {
	stored := must(p.records.UpperVolume(volume))
	source := p.ours(p.viewLowerClaim(stored.LowerClaim.Name))
	lost := volume.Annotations[record.AnnLost] != ""
	if lost || source == nil || source.ID() != stored.LowerClaim || record.Terminating(source) || source.Record.UpperClaim.Name != name ||
		!source.Record.Holders.Has(record.HolderOf(p.job.upper.id(), volume)) {
		return plan.Source{Pending: true, Lost: lost}
	}
	return plan.Source{Lower: stored.LowerClaim.ObjectName(), Volume: volume.Name}
}

// usable is Controller.usableBy, for the world's own claim.
func usable(w *plan.World) bool {
	switch {
	case w.Lower == nil || record.Terminating(w.Lower) || w.Record == nil || !w.InUse() || w.Lower.Record.UpperClaim.Name != w.Claim.Name:
		return false
	case record.Terminating(w.Volume) && w.Claim.Spec.VolumeName == "", w.WouldInherit(), !w.Holds():
		return false
	case w.Name != record.ProvisionedName(record.IDOf(w.Claim)) && w.Claim.Annotations[volumehelper.AnnBindCompleted] == "":
		return false
	case w.Record.LowerVolume.Name == "":
		return w.ReadyForFirstPod()
	}
	return w.DiskBound() && !w.DiskReplaced()
}
