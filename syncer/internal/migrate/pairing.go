package migrate

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The functions here notice clusters and owners that do not belong together, from what was stored in them.

// CheckNotSwapped looks in the caches, which must have synced, for signs that the two clusters have changed places.
func (p *Pair) CheckNotSwapped() error { return p.swapped(p.Upper.Cached(), p.Lower.Cached()) }

func (p *Pair) swapped(upper, lower cluster.Inventory) error {
	if sign := SignOfService(p.Records, p.Owner, lower, upper); sign != "" {
		return fmt.Errorf(
			"the clusters are swapped, as %s of %q shows: exchange the two, or use another owner for this direction", sign, p.Owner)
	}
	return nil
}

// SignOfService names an object which records that above was served from below, by the owner or, if that is empty, by
// any. It returns "" if there is none, or the two IDs do not tell the clusters apart.
func SignOfService(records *record.Reader, owner string, above, below cluster.Inventory) string {
	if above.ID == below.ID || above.ID == "" || below.ID == "" {
		return ""
	}
	if volumes := sortedWhere(above.Volumes, func(volume *pv) bool {
		stored := ownOrRetired(records, volume, owner)
		return stored != nil && stored.UpperCluster == above.ID && stored.LowerCluster == below.ID
	}); len(volumes) > 0 {
		return "upper volume " + volumes[0].Name
	}
	if claims := sortedWhere(below.Claims, func(claim *pvc) bool {
		stored := records.OwnLowerClaim(claim, owner)
		return stored != nil && slices.Contains(stored.Holders.Clusters(), above.ID)
	}); len(claims) > 0 {
		return "lower claim " + cache.MetaObjectToName(claims[0]).String()
	}
	return ""
}

// sortedWhere sorts only the objects that match. Every start looks at all of them, and usually none does.
func sortedWhere[T metav1.Object](objs map[cache.ObjectName]T, matches func(T) bool) []T {
	found := map[cache.ObjectName]T{}
	for name, obj := range objs {
		if matches(obj) {
			found[name] = obj
		}
	}
	return record.Sorted(found)
}

// ownOrRetired returns the record of an upper volume that is or was the owner's, or nil.
func ownOrRetired(records *record.Reader, volume *pv, owner string) *record.UpperVolume {
	if !record.OwnedBy(volume.Annotations[record.AnnRetiredBy], owner) || record.HasOldDiskMarks(volume) {
		return records.OwnUpperVolume(volume, owner)
	}
	stored, _ := records.UpperVolume(volume) // Reinstate reports a damaged record.
	return stored
}

// claimRecord returns the record of a lower claim that is ours, or nil. The controller reports a damaged one.
func (p *Pair) claimRecord(claim *pvc) *record.LowerClaim {
	return p.Records.OwnLowerClaim(claim, p.Owner)
}

// mismatch says why the two clusters are not the pair that the owner serves, or returns nil.
func (p *Pair) mismatch(upper, lower cluster.Inventory) error {
	if err := p.swapped(upper, lower); err != nil {
		return err
	}
	var volumes, fromHere, claims, forHere int
	var otherOwner string
	for _, volume := range upper.Volumes {
		if stored := ownOrRetired(p.Records, volume, p.Owner); stored != nil {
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

// servesAnother reports whether a lower claim has the marks of another owner, or for another upper volume.
func (p *Pair) servesAnother(claim *pvc, volume *pv) bool {
	owner := record.OwnerOf(claim)
	return owner != "" && (owner != p.Owner || claim.Annotations[record.AnnUpperVolume] != volume.Name)
}
