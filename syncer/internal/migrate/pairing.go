package migrate

import (
	"fmt"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The functions here notice clusters and owners that do not belong together, from what was stored in them.

// CheckNotSwapped looks in the caches, which must have synced, for signs that the two clusters have changed places.
func (p *Pair) CheckNotSwapped() error { return p.swapped(p.Upper.Cached(), p.Lower.Cached()) }

func (p *Pair) swapped(upper, lower cluster.Inventory) error {
	if upper.ID == lower.ID || upper.ID == "" || lower.ID == "" {
		return nil
	}
	report := func(kind string, name cache.ObjectName, side string) error {
		return fmt.Errorf("the clusters are swapped: %s %s of %q is in the cluster that was given as the %s one: exchange the two, or use another owner for this direction",
			kind, name, p.Owner, side)
	}
	for name, volume := range lower.Volumes {
		if stored := p.volumeRecord(volume); stored != nil && stored.UpperCluster == lower.ID && stored.LowerCluster == upper.ID {
			return report("upper volume", name, "lower")
		}
	}
	for name, claim := range upper.Claims {
		if stored := p.claimRecord(claim); stored != nil && slices.Contains(stored.Holders.Clusters(), lower.ID) {
			return report("lower claim", name, "upper")
		}
	}
	return nil
}

// volumeRecord returns the record of an upper volume that is or was ours, or nil.
func (p *Pair) volumeRecord(volume *pv) *record.UpperVolume {
	if record.OwnerOf(volume) != p.Owner && (volume.Annotations[record.AnnRetiredBy] != p.Owner || record.HasOldDiskMarks(volume)) {
		return nil
	}
	stored, _ := p.Records.UpperVolume(volume) // The controller reports a damaged record.
	return stored
}

// claimRecord returns the record of a lower claim that is ours, or nil.
func (p *Pair) claimRecord(claim *pvc) *record.LowerClaim {
	if record.OwnerOf(claim) != p.Owner {
		return nil
	}
	stored, _ := p.Records.LowerClaim(claim) // The controller reports a damaged record.
	return stored
}

// mismatch says why the two clusters are not the pair that the owner serves, or returns nil.
func (p *Pair) mismatch(upper, lower cluster.Inventory) error {
	if err := p.swapped(upper, lower); err != nil {
		return err
	}
	var volumes, fromHere, claims, forHere int
	var otherOwner string
	for _, volume := range upper.Volumes {
		if stored := p.volumeRecord(volume); stored != nil {
			if volumes++; !record.OtherCluster(stored.LowerCluster, lower.ID) {
				fromHere++
			}
		} else if owner := record.OwnerOf(volume); owner != "" && owner != p.Owner {
			if theirs, _ := p.Records.UpperVolume(volume); theirs != nil && theirs.LowerCluster == lower.ID {
				otherOwner = max(otherOwner, owner)
			}
		}
	}
	for _, claim := range lower.Claims {
		if stored := p.claimRecord(claim); stored != nil {
			claims++
			if _, listed := stored.Holders.In(upper.ID); listed {
				forHere++
			}
		}
	}
	switch {
	case volumes > 0 && fromHere == 0:
		return fmt.Errorf("this is not the lower cluster that made the volumes of %q: check its kubeconfig", p.Owner)
	case volumes == 0 && claims > 0 && forHere == 0:
		return fmt.Errorf("the lower claims of %q were made for another upper cluster: check that this is the right one", p.Owner)
	case volumes+claims == 0 && otherOwner != "":
		return fmt.Errorf("nothing here is owned by %q, and these clusters are served by %q: check the owner", p.Owner, otherOwner)
	}
	return nil
}
