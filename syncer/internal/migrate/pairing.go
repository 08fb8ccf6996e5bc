package migrate

import (
	"fmt"
	"slices"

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
	var volumes, claims []string
	for _, volume := range above.Volumes {
		stored := ownOrRetired(records, volume, owner)
		if stored != nil && stored.UpperCluster == above.ID && stored.LowerCluster == below.ID {
			volumes = append(volumes, volume.Name)
		}
	}
	if len(volumes) > 0 {
		return "upper volume " + slices.Min(volumes)
	}
	for name, claim := range below.Claims {
		if stored := records.OwnLowerClaim(claim, owner); stored != nil && slices.Contains(stored.Holders.Clusters(), above.ID) {
			claims = append(claims, name.String())
		}
	}
	if len(claims) > 0 {
		return "lower claim " + slices.Min(claims)
	}
	return ""
}

// ownOrRetired returns the record of an upper volume that is or was the owner's, or nil.
func ownOrRetired(records *record.Reader, volume *pv, owner string) *record.UpperVolume {
	if !record.OwnedBy(volume.Annotations[record.AnnRetiredBy], owner) || record.HasOldDiskMarks(volume) {
		return records.OwnUpperVolume(volume, owner)
	}
	stored, _ := records.UpperVolume(volume) // Reinstate reports a damaged record.
	return stored
}

// Pairing counts what an owner has stored in two clusters.
type Pairing struct {
	// Volumes is its upper volumes, retired ones included. FromHere is those of them that this lower cluster made.
	Volumes, FromHere int
	// Claims is its lower claims. ForHere is those of them that this upper cluster holds.
	Claims, ForHere int
	// OtherOwner has an upper volume from this lower cluster, if any other owner does.
	OtherOwner string
}

// PairingOf counts for one owner.
func PairingOf(records *record.Reader, owner string, upper, lower cluster.Inventory) (n Pairing) {
	for _, volume := range upper.Volumes {
		if stored := ownOrRetired(records, volume, owner); stored != nil {
			if n.Volumes++; !record.OtherCluster(stored.LowerCluster, lower.ID) {
				n.FromHere++
			}
		} else if theirs := records.OwnUpperVolume(volume, ""); theirs != nil && theirs.LowerCluster == lower.ID {
			n.OtherOwner = max(n.OtherOwner, record.OwnerOf(volume))
		}
	}
	for _, claim := range lower.Claims {
		if stored := records.OwnLowerClaim(claim, owner); stored != nil {
			n.Claims++
			if _, listed := stored.Holders.In(upper.ID); listed {
				n.ForHere++
			}
		}
	}
	return n
}

// mismatch says why the two clusters are not the pair that the owner serves, or returns nil.
func (p *Pair) mismatch(upper, lower cluster.Inventory) error {
	if err := p.swapped(upper, lower); err != nil {
		return err
	}
	switch n := PairingOf(p.Records, p.Owner, upper, lower); {
	case n.Volumes > 0 && n.FromHere == 0:
		return fmt.Errorf("this is not the lower cluster that made the volumes of %q: check its kubeconfig", p.Owner)
	case n.Volumes == 0 && n.Claims > 0 && n.ForHere == 0:
		return fmt.Errorf("the lower claims of %q were made for another upper cluster: check that this is the right one", p.Owner)
	case n.Volumes+n.Claims == 0 && n.OtherOwner != "":
		return fmt.Errorf("nothing here is owned by %q, and these clusters are served by %q: check the owner", p.Owner, n.OtherOwner)
	}
	return nil
}
