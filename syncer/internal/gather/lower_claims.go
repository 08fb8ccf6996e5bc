package gather

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func (l look) lowerClaims(w *plan.World) {
	var names []cache.ObjectName
	marked := loop.Find[*pvc](l.r, plan.TheLowerClaim, MadeFor(w.Name))
	for _, claim := range append(marked, loop.Answered[*pvc](l.r, plan.TheLowerClaim)...) {
		if l.VolumeOf(claim) == w.Name {
			names = append(names, cache.MetaObjectToName(claim))
		}
	}
	if w.Record != nil {
		names = append(names, w.Record.LowerClaim.ObjectName())
	}
	var all []*plan.LowerClaim
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		if claim := l.lowerClaim(name); l.VolumeOf(claim) == w.Name {
			lower, err := l.ours(claim)
			if w.Damage = errors.Join(w.Damage, err); lower != nil {
				all = append(all, lower)
			} else if err == nil {
				w.Duplicates = append(w.Duplicates, claim)
			}
		}
	}
	if l.unmarked(w, all); w.Unmarked == nil && !l.supersededByKeptDisk(w, all) {
		w.Lower, all = chooseLowerClaim(all, w.Record, l.disk)
	}
	if w.Lower != nil && (w.Record == nil || w.Lower.Spec.VolumeName == "") {
		w.LowerClass = l.classOf(w.Lower.PersistentVolumeClaim)
	}
	for _, claim := range all {
		s := plan.Stray{LowerClaim: claim, Class: l.classOf(claim.PersistentVolumeClaim)}
		if claim.Spec.VolumeName == "" {
			s.DiskComing = l.diskNames(claim)
		} else {
			s.Disk = l.disk(claim.Spec.VolumeName)
			s.DiskRecord = l.recordOf(w, s.Disk)
		}
		w.Strays = append(w.Strays, s)
	}
}

func (l look) classOf(lowerClaim *pvc) *storagev1.StorageClass {
	return l.class(plan.TheLowerClass, volumehelper.GetPersistentVolumeClaimClass(lowerClaim))
}

// unmarked looks for the recorded lower claim, if it is not among those with our marks.
func (l look) unmarked(w *plan.World, marked []*plan.LowerClaim) {
	if w.Record == nil || slices.ContainsFunc(marked, func(c *plan.LowerClaim) bool { return c.ID() == w.Record.LowerClaim }) {
		return
	}
	claim := l.lowerClaim(w.Record.LowerClaim.ObjectName())
	if claim == nil || claim.UID != w.Record.LowerClaim.UID {
		return
	}
	w.Unmarked = claim
	if record.OwnerOf(claim) == "" && claim.Annotations[record.AnnUpperVolume] == w.Name {
		stored, _ := l.Records.LowerClaim(claim) // Without the label, a record that cannot be read is as good as none.
		w.Unlabelled = stored != nil
	}
}

// supersededByKeptDisk reports whether the lower claims never had an upper volume, and an earlier one's disk is kept for
// the very same upper claim. That takes a restore of etcd, and a request that came late or from a stale cache.
func (l look) supersededByKeptDisk(w *plan.World, claims []*plan.LowerClaim) bool {
	hadVolume := func(c *plan.LowerClaim) bool { return c.Record.Holders.NameAVolume() }
	if w.Volume != nil || len(claims) == 0 || slices.ContainsFunc(claims, hadVolume) {
		return false
	}
	return slices.ContainsFunc(l.disks(keptFor(w.Owner, w.Name)), func(disk *pv) bool {
		stored := l.recordOf(w, disk)
		return stored != nil && stored.Holders.HeldFor(w.UpperCluster, claims[0].Record.UpperClaim.UID) && record.Retained(disk)
	})
}

// chooseLowerClaim picks the lower claim that the record stands for. Two replicas that see the same claims pick the same.
// lowerVolume returns the one of a name, or nil.
func chooseLowerClaim(all []*plan.LowerClaim, stored *record.UpperVolume,
	lowerVolume func(name string) *pv) (chosen *plan.LowerClaim, strays []*plan.LowerClaim) {
	const unfit = 3
	var user *corev1.ObjectReference
	shared := slices.ContainsFunc(all, func(c *plan.LowerClaim) bool { return len(c.Record.Holders) > 1 })
	if len(all) > 1 && shared && stored != nil && stored.LowerVolume.Name != "" {
		if disk := lowerVolume(stored.LowerVolume.Name); disk != nil {
			user = disk.Spec.ClaimRef
		}
	}
	rank := func(c *plan.LowerClaim) int {
		switch {
		case c.ID().Is(user) && hasDiskOf(c, stored):
			// Two upper clusters may each record a claim of their own for one disk, and would take it from each other for ever.
			return -1
		case stored != nil && stored.LowerClaim == c.ID():
			return 0
		case stored != nil && !stored.NeverHadData() && !hasDiskOf(c, stored):
			return unfit
		case record.Terminating(c):
			return 2
		}
		return 1
	}
	slices.SortFunc(all, func(a, b *plan.LowerClaim) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	if len(all) == 0 || rank(all[0]) == unfit {
		return nil, all
	}
	return all[0], all[1:]
}

// hasDiskOf reports whether a lower claim names the disk of the recorded one. Where the record is too early to name
// that disk, the name that a provisioner gives it will do, but not for a restored claim: no handle is there to compare.
func hasDiskOf(c *plan.LowerClaim, stored *record.UpperVolume) bool {
	if stored.LowerVolume.Name != "" {
		return c.Spec.VolumeName == stored.LowerVolume.Name || c.AwaitsRecordedDisk(stored)
	}
	return c.Spec.VolumeName == record.ProvisionedName(stored.LowerClaim) && !c.Restored()
}
