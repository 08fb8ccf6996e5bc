package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// ChooseLowerClaim picks the lower claim that the record stands for. Two replicas that see the same claims pick the same.
// lowerVolume returns the one of a name, or nil.
func ChooseLowerClaim(all []*LowerClaim, stored *record.UpperVolume, lowerVolume func(name string) *pv) (chosen *LowerClaim, strays []*LowerClaim) {
	const unfit = 3
	var user *corev1.ObjectReference
	shared := slices.ContainsFunc(all, func(c *LowerClaim) bool { return len(c.Record.Holders) > 1 })
	if len(all) > 1 && shared && stored != nil && stored.LowerVolume.Name != "" {
		if disk := lowerVolume(stored.LowerVolume.Name); disk != nil {
			user = disk.Spec.ClaimRef
		}
	}
	rank := func(c *LowerClaim) int {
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
	slices.SortFunc(all, func(a, b *LowerClaim) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	if len(all) == 0 || rank(all[0]) == unfit {
		return nil, all
	}
	return all[0], all[1:]
}

// hasDiskOf reports whether a lower claim names the disk of the recorded one. Where the record is too early to name
// that disk, the name that a provisioner gives it will do, but not for a restored claim: no handle is there to compare.
func hasDiskOf(c *LowerClaim, stored *record.UpperVolume) bool {
	if stored.LowerVolume.Name != "" {
		return c.Spec.VolumeName == stored.LowerVolume.Name || awaitsDiskOf(c, stored)
	}
	return c.Spec.VolumeName == record.ProvisionedName(stored.LowerClaim) && !c.Restored()
}

// awaitsDiskOf reports whether the recorded disk was made for a lower claim that a restore of etcd has left unbound. The
// provisioner may find that disk again at any moment, and would destroy it if the claim had gone.
func awaitsDiskOf(c *LowerClaim, stored *record.UpperVolume) bool {
	return stored != nil && c.Spec.VolumeName == "" && record.ProvisionedName(c.ID()) == stored.LowerVolume.Name
}
