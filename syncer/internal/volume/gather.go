package volume

import (
	"cmp"
	"errors"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// gather builds the world from caches and earlier answers. It makes no request.
func (p *pass) gather() *plan.World {
	for _, v := range p.views() {
		v.Begin()
	}
	p.interests, p.sought = nil, nil
	tr := p.tracker.recall(p.name)
	w := &plan.World{Settings: &p.Settings, Name: p.name, Now: p.Clock.Now(), Memory: tr.Memory, UpperCluster: p.upper.ID(), LowerCluster: p.lower.ID()}
	w.Unhurried, p.doubted = p.unhurried, tr.doubted
	if w.Since.IsZero() {
		w.Since = w.Now
	}
	if tr.state == plan.Orphaned {
		w.OrphanSince, w.OrphanBrake = tr.graceBegan, p.tracker.braking(p.MaxOrphanShare)
	}

	if w.Volume = p.volumeView.Get(cluster.Named(p.name)); w.Volume != nil && record.OwnerOf(w.Volume) == w.Owner {
		w.Record, w.Damage = p.records.UpperVolume(w.Volume)
		if record.Terminating(w.Volume) && !p.volumeView.Live() {
			observed := p.upper.Volumes.Observed(cluster.Named(p.name))
			w.DeletePending = observed == nil || !record.Terminating(observed)
		}
	} else if w.Volume != nil && w.Volume.Annotations[record.AnnRecord] != "" && !record.HasOldDiskMarks(w.Volume) {
		w.ForeignRecord, _ = p.records.UpperVolume(w.Volume) // Its owner reports a damaged record.
	}
	p.gatherLowerClaims(w, tr.attempted)
	p.gatherDisk(w)
	p.gatherClaim(w, cmp.Or(p.claimHint, tr.claim))
	w.ForPod = w.Claim != nil && (w.ForPod || p.forPod != nil && *p.forPod == record.IDOf(w.Claim))
	p.gatherOffers(w)
	if w.Record == nil || w.Record.LowerVolume.Name == "" {
		w.Nodes = plan.VirtualNodes{Requirements: p.Nodes.Requirements(), Registered: p.Nodes.Registered()}
	}
	if w.Claim != nil && (w.Record == nil || w.Lower == nil) {
		p.gatherForProvisioning(w)
	}
	if w.Record == nil && w.Lower != nil && w.Lower.Record.Class != nil && plan.PhaseOf(w) == plan.ClaimGone {
		w.UpperClass = p.upper.Class(*w.Lower.Record.Class)
	}
	p.gatherUnfilled(w)
	if !p.peeking {
		w.Pod = p.Placer.PodOf(w.Standing())
		w.DiskComing = w.MayGiveUpLowerClaim() && p.diskNames(w.Lower)
	}
	for _, v := range p.views() {
		if v.Live() {
			w.Live |= v.object
		}
	}
	if p.sought != nil {
		w.Live &^= plan.TheLowerVolume
	}
	return w
}

// gatherClaim finds the upper claim. name is the one to take if neither the volume nor the lower claim names any.
func (p *pass) gatherClaim(w *plan.World, name cache.ObjectName) {
	switch {
	case (w.Record != nil || w.Lower == nil) && w.Volume != nil && w.Volume.Spec.ClaimRef != nil:
		name = cache.NewObjectName(w.Volume.Spec.ClaimRef.Namespace, w.Volume.Spec.ClaimRef.Name)
	case w.Record != nil:
		return
	case w.Lower != nil && !p.firstClaimIsBack(w, name):
		name = w.Lower.Record.UpperClaim.ObjectName()
	}
	if name.Namespace == "" || name.Name == "" {
		return
	}
	w.Claim = p.claimView.Get(name)
	if w.Record != nil && w.InUse() && record.VolumeNameOf(w.Claim) != p.name {
		// The claim does not name this volume yet, so nothing else leads from its events to us.
		p.await(plan.TheUpperClaim, name)
		w.Claim = p.claimView.Get(name)
	}
}

// firstClaimIsBack reports whether the claim that the volume is named after waits for it again, though the lower claim
// was made for a later one of another name. That takes a restore of etcd.
func (p *pass) firstClaimIsBack(w *plan.World, name cache.ObjectName) bool {
	if w.Volume != nil || name == w.Lower.Record.UpperClaim.ObjectName() {
		return false
	}
	claim := p.upper.Claims.Get(name)
	return claim != nil && claim.Spec.VolumeName == "" && record.VolumeNameOf(claim) == p.name
}

// ours returns a lower claim with its record, or nil if it is not ours.
func (c *Controller) ours(claim *pvc) (*plan.LowerClaim, error) {
	if claim == nil || record.OwnerOf(claim) != c.Owner {
		return nil, nil
	}
	stored, err := c.records.LowerClaim(claim)
	if stored == nil {
		return nil, err
	}
	return &plan.LowerClaim{PersistentVolumeClaim: claim, Record: *stored}, nil
}

func (p *pass) gatherLowerClaims(w *plan.World, attempted *cache.ObjectName) {
	var names []cache.ObjectName
	for _, claim := range p.lower.Claims.ByIndex(indexByUpperVolume, p.name) {
		if record.OwnerOf(claim) == w.Owner {
			names = append(names, cache.MetaObjectToName(claim))
		}
	}
	if w.Record != nil {
		names = append(names, w.Record.LowerClaim.ObjectName())
	}
	if attempted != nil {
		names = append(names, *attempted)
	}
	for name := range p.lowerClaimView.Answers() {
		names = append(names, name)
	}

	var all []*plan.LowerClaim
	for i, name := range names {
		claim := p.lowerClaimView.Get(name)
		if claim == nil || claim.Annotations[record.AnnUpperVolume] != p.name || slices.Contains(names[:i], name) {
			continue
		}
		lower, err := p.ours(claim)
		if w.Damage = errors.Join(w.Damage, err); lower != nil {
			all = append(all, lower)
		} else if err == nil && record.OwnerOf(claim) == w.Owner {
			w.Duplicates = append(w.Duplicates, claim)
		}
	}
	if p.gatherUnmarked(w, all); w.Unmarked == nil && !p.supersededByKeptDisk(w, all) {
		w.Lower, all = plan.ChooseLowerClaim(all, w.Record, func(name string) *pv { return p.diskView.Get(cluster.Named(name)) })
	}
	if w.Lower != nil {
		w.LowerClass = p.classOf(w.Lower)
		if name := w.Lower.ID().ObjectName(); p.lower.Claims.Observed(name) == nil {
			p.await(plan.TheLowerClaim, name) // Should it go before the informer has shown it, no event will name this volume.
		}
	}
	for _, claim := range all {
		s := plan.Stray{LowerClaim: claim, Class: p.classOf(claim), DiskComing: claim.Spec.VolumeName == "" && p.diskNames(claim)}
		if claim.Spec.VolumeName != "" {
			s.Disk = p.diskView.Get(cluster.Named(claim.Spec.VolumeName))
			s.DiskRecord = p.recordOf(w, s.Disk)
		}
		w.Strays = append(w.Strays, s)
	}
}

// gatherUnmarked looks for the recorded lower claim, if it is not among those with our marks.
func (p *pass) gatherUnmarked(w *plan.World, marked []*plan.LowerClaim) {
	if w.Record == nil || slices.ContainsFunc(marked, func(c *plan.LowerClaim) bool { return c.ID() == w.Record.LowerClaim }) {
		return
	}
	p.await(plan.TheLowerClaim, w.Record.LowerClaim.ObjectName())
	claim := p.lowerClaimView.Get(w.Record.LowerClaim.ObjectName())
	if claim == nil || claim.UID != w.Record.LowerClaim.UID {
		return
	}
	w.Unmarked = claim
	if record.OwnerOf(claim) == "" && claim.Annotations[record.AnnUpperVolume] == p.name {
		stored, _ := p.records.LowerClaim(claim) // Without the label, a record that cannot be read is as good as none.
		w.Unlabelled = stored != nil
	}
}

// supersededByKeptDisk reports whether the lower claims never had an upper volume, and an earlier one's disk is kept for
// the very same upper claim. That takes a restore of etcd, and a request that came late or from a stale cache.
func (p *pass) supersededByKeptDisk(w *plan.World, claims []*plan.LowerClaim) bool {
	if w.Volume != nil || len(claims) == 0 || slices.ContainsFunc(claims, func(c *plan.LowerClaim) bool { return c.Record.Holders.NameAVolume() }) {
		return false
	}
	return slices.ContainsFunc(p.lower.Volumes.ByIndex(indexLooseDisks, looseOfVolume(w.Owner, p.name)), func(disk *pv) bool {
		stored := p.recordOf(w, disk)
		return stored != nil && stored.Holders.HeldFor(w.UpperCluster, claims[0].Record.UpperClaim.UID) && record.Retained(disk)
	})
}

// diskNames reports whether a lower volume names a claim. No index has every volume, so it is only for rare cases.
func (p *pass) diskNames(claim *plan.LowerClaim) bool {
	return slices.ContainsFunc(p.lower.Volumes.List(), func(disk *pv) bool { return claim.ID().Is(disk.Spec.ClaimRef) && !record.Terminating(disk) })
}

// classOf returns nil for a class that does not exist.
func (p *pass) classOf(claim *plan.LowerClaim) *storagev1.StorageClass {
	return p.lower.Class(volumehelper.GetPersistentVolumeClaimClass(claim.PersistentVolumeClaim))
}

// recordOf returns nil unless the disk has our mark for this volume.
func (p *pass) recordOf(w *plan.World, disk *pv) *record.Disk {
	if disk == nil || record.DiskOwnerOf(disk) != w.Owner {
		return nil
	}
	stored, err := p.records.Disk(disk)
	if w.Damage = errors.Join(w.Damage, err); stored == nil || stored.UpperVolume != p.name {
		return nil
	}
	return stored
}

func (p *pass) gatherDisk(w *plan.World) {
	var name string
	switch {
	case w.Lower != nil && (w.Lower.Spec.VolumeName != "" || w.Record == nil || w.Record.LowerVolume.Name == ""):
		name = w.Lower.Spec.VolumeName
	case w.Record == nil:
		name = record.ProjectedVolumeName(w.Owner, p.name)
		if w.Volume == nil {
			for _, disk := range p.lower.Volumes.ByIndex(indexLooseDisks, looseOfVolume(w.Owner, p.name)) {
				name = disk.Name
			}
		}
	case w.Record.LowerVolume.Name != "":
		name = w.Record.LowerVolume.Name
	default:
		// The lower claim has gone before we saw it bound. A volume may still name it.
		p.await(plan.TheLowerClaim, w.Record.LowerClaim.ObjectName())
		for _, disk := range p.lower.Volumes.ByIndex(indexLooseDisks, looseOfClaim(w.Record.LowerClaim.UID)) {
			name = disk.Name
		}
		for _, disk := range p.diskView.Answers() {
			if disk != nil && w.Record.LowerClaim.Is(disk.Spec.ClaimRef) {
				name = disk.Name
			}
		}
		// A restore of the upper etcd may have undone the record of a later lower claim, whose disk we kept.
		for _, disk := range p.lower.Volumes.ByIndex(indexLooseDisks, looseOfVolume(w.Owner, p.name)) {
			if !w.Record.LowerClaim.Is(disk.Spec.ClaimRef) {
				name = disk.Name
			}
		}
		if name == "" && !w.Record.Unprovisioned && !p.searched {
			p.sought = &w.Record.LowerClaim
		}
	}
	if name == "" {
		return
	}
	if w.Disk = p.diskView.Get(cluster.Named(name)); !w.DiskBound() {
		// Nothing else leads from this lower volume's events to us.
		p.await(plan.TheLowerVolume, cluster.Named(name))
		w.Disk = p.diskView.Get(cluster.Named(name))
	}
	if w.DiskRecord = p.recordOf(w, w.Disk); w.DiskRecord == nil && w.Disk != nil && record.DiskOwnerOf(w.Disk) != "" {
		other, _ := p.records.Disk(w.Disk) // Its owner reports a damaged record.
		w.DiskTaken = other != nil && other.LowerClaim.Is(w.Disk.Spec.ClaimRef)
	}
	if w.Lower == nil && w.DiskRecord != nil && w.DiskRecord.Projected {
		p.lowerClaimView.Get(w.DiskRecord.LowerClaim.ObjectName()) // Its absence is what a live read has to confirm.
	}
}
