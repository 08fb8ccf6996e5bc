package plan

import (
	"fmt"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Holders returns the upper volumes that the disk is kept for. They are stored on the lower claim and, while there is
// none, on the lower volume. Where neither says, all that is known is the cluster that last used the disk.
func (w *World) Holders() record.Holders {
	switch {
	case w.Lower != nil:
		return w.Lower.Record.Holders
	case w.DiskRecord != nil && len(w.DiskRecord.Holders) > 0:
		return w.DiskRecord.Holders
	case w.Record != nil:
		return record.Holders{{Cluster: w.Record.UpperCluster}}
	}
	return nil
}

// Shared reports whether another upper cluster has a holder.
func (w *World) Shared() bool { return w.Holders().Outside(w.UpperCluster) }

// Listed reports whether this upper cluster has a holder, which may be an earlier volume.
func (w *World) Listed() bool {
	_, found := w.Holders().In(w.UpperCluster)
	return found
}

// writesBelow reports whether this cluster's requests and metadata go down. Of two holders, only the later's do.
func (w *World) writesBelow() bool {
	return !record.OtherCluster(w.Holders().Latest().Cluster, w.UpperCluster)
}

// mayProtect reports whether we may make the writes that only keep data. Every holder may, as none undoes another's.
func (w *World) mayProtect() bool { return w.Listed() || !w.Shared() }

func (w *World) asHolder() record.Holder { return record.HolderOf(w.UpperCluster, w.Volume) }

// IsHolder reports whether this very upper volume is a holder, with the claim that it names now. That is the stored
// proof without which no release destroys a disk.
func (w *World) IsHolder() bool { return w.Holders().Has(w.asHolder()) }

// volumeIsHolder is IsHolder for any claim.
func (w *World) volumeIsHolder() bool {
	own, _ := w.Holders().In(w.UpperCluster)
	return own.Volume == w.asHolder().Volume
}

// becomesHolderWithoutClaim reports whether a released volume is to be recorded as it stands. It must say Retain, so that
// only a later edit of this very volume can destroy the disk, and no other volume of this cluster may be on record.
func (w *World) becomesHolderWithoutClaim() bool {
	own, listed := w.Holders().In(w.UpperCluster)
	noOtherVolume := listed && (own.Volume == "" || w.volumeIsHolder())
	return noOtherVolume && record.Keeps(w.Volume) && w.released() && !w.IsHolder()
}

// firstVolume reports whether the upper volume was made for this very lower claim and the claim that it serves, and no
// pod has been given that lower claim. Recording it as the holder then only stores a fact, and needs no live read.
func (w *World) firstVolume() bool {
	if w.Lower == nil || !w.Lower.Record.NeverHeld() || w.Shared() {
		return false
	}
	return w.Record.LowerClaim == w.Lower.ID() && w.Lower.Record.UpperClaim.Is(w.Volume.Spec.ClaimRef)
}

// otherHolders names the other upper clusters, for an Event.
func (w *World) otherHolders() string {
	return fmt.Sprint(w.Holders().Without(w.UpperCluster).Clusters())
}

func warnOfSharing(w *World) Decision {
	switch {
	case !w.Shared():
		return Decision{}
	case !w.writesBelow():
		return Decision{}.Warn(ReasonShared,
			"upper cluster %s came to lower claim %s later, so this claim's changes do not go down: "+
				"delete the claim where it is not needed, or drop that holder if its cluster is gone for good",
			w.otherHolders(), w.Lower.ID().ObjectName())
	}
	return Decision{}.Warn(ReasonShared,
		"upper cluster %s holds lower claim %s too, so its disk outlives this claim: delete the claim there, "+
			"or drop that holder if its cluster is gone for good",
		w.otherHolders(), w.Lower.ID().ObjectName())
}
