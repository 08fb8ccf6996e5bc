package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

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

// Holds reports whether this very upper volume is a holder, with the claim that it names now. That is the stored
// proof without which no release destroys a disk.
func (w *World) Holds() bool { return w.Holders().Has(w.asHolder()) }

// volumeIsHolder is Holds for any claim.
func (w *World) volumeIsHolder() bool {
	own, _ := w.Holders().In(w.UpperCluster)
	return own.Volume == w.asHolder().Volume
}

// keepsAsHolder reports whether a volume without a claim is to be recorded as it stands. It must say Retain, so that
// only a later edit of this very volume can destroy the disk, and no other volume of this cluster may be on record.
func (w *World) keepsAsHolder() bool {
	own, listed := w.Holders().In(w.UpperCluster)
	return listed && record.Keeps(w.Volume) && w.released() && !w.Holds() && (own.Volume == "" || w.volumeIsHolder())
}

// holding makes a volume in use a holder before anything else is decided.
func holding(decide func(*World) Decision) func(*World) Decision {
	return func(w *World) Decision {
		if w.upgradeCanWait() {
			return decide(w)
		}
		first := FirstOf(w, Pending, recordHolder)
		if first.Step != NoStep {
			return first
		}
		d := decide(w)
		if d.Step == NoStep {
			d = d.or(first)
		}
		return d
	}
}

// recordHolder writes a volume in use, and our finalizer, on the lower claim. A restored volume has a new UID. In the
// same cluster it replaces its predecessor, which is certainly gone. In another it is a second holder.
func recordHolder(w *World) Decision {
	unprotected := !w.DisableLowerFinalizer && !w.Lower.protected() && !record.Terminating(w.Lower)
	step := RecordHolder
	switch {
	case w.Holds() && !unprotected && !w.Lower.Restored(), w.Shared() && !w.madeForThisName():
		return Decision{}
	case w.Lower.Restored() && w.Lower.Spec.VolumeName != "" && (w.Disk == nil || w.DiskReplaced()):
		return Decision{} // It came back with another disk, and stays a restored claim until it is offered.
	case w.Holds():
		step = ProtectLowerClaim
	case record.VolumeNameOf(w.Claim) != w.Name:
		return Decision{} // The binder writes the claim last, and may yet give it another volume and release this one.
	case w.Volume.Status.Phase == corev1.VolumeReleased:
		return Decision{} // That phase is an earlier claim's, and must not become this one's proof. The binder is about to write.
	case w.firstVolume() && w.Lower.Spec.VolumeName != "" && w.Lower.Status.Phase == corev1.ClaimPending && !w.ForPod:
		return Decision{} // The binder is about to write the lower claim, and its event will bring us back.
	case w.firstVolume():
		step = RecordFirstHolder
	}
	return send(w, step, func(c *pvc, stored *record.LowerClaim) {
		stored.Holders, stored.UID = stored.Holders.With(w.asHolder()), c.UID
		if unprotected {
			record.SetFinalizer(&c.ObjectMeta, record.ClaimFinalizer, true)
		}
	})
}

// firstVolume reports whether the upper volume was made for this very lower claim and the claim that it serves, and no
// pod has been given that lower claim. Recording it as the holder then only stores a fact, and needs no live read.
func (w *World) firstVolume() bool {
	if w.Lower == nil || !w.Lower.Record.NeverHeld() || w.Shared() {
		return false
	}
	return w.Record.LowerClaim == w.Lower.ID() && w.Lower.Record.UpperClaim.Is(w.Volume.Spec.ClaimRef)
}

// madeForThisName reports whether the lower claim serves an upper claim of the present one's name.
func (w *World) madeForThisName() bool {
	return w.Lower.Record.UpperClaim.ObjectName() == record.IDOf(w.Claim).ObjectName()
}

// setHolders stores the holders where Holders reads them.
func setHolders(w *World, onClaim, onDisk Step, holders record.Holders) Decision {
	if w.Lower != nil {
		return send(w, onClaim, func(_ *pvc, stored *record.LowerClaim) { stored.Holders = holders })
	}
	return PatchVolume(onDisk, w.Disk, func(v *pv) {
		stored := *w.DiskRecord
		stored.Holders = holders
		stored.Mark(&v.ObjectMeta, w.Owner)
	})
}

// Join makes this cluster a holder of a lower claim, with no volume.
func Join(w *World) Decision {
	return setHolders(w, RecordHolder, RecordDiskHolder, w.Holders().With(record.Holder{Cluster: w.UpperCluster}))
}

// Leave takes this cluster off the holders. There must be another.
func Leave(w *World) Decision {
	return setHolders(w, RemoveHolder, RemoveDiskHolder, w.Holders().Without(w.UpperCluster)).In(Releasing)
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
			"upper cluster %s came to lower claim %s later, so this claim's changes do not go down: delete the claim where it is not needed, or drop that holder if its cluster is gone for good",
			w.otherHolders(), w.Lower.ID().ObjectName())
	}
	return Decision{}.Warn(ReasonShared,
		"upper cluster %s holds lower claim %s too, so its disk outlives this claim: delete the claim there, or drop that holder if its cluster is gone for good",
		w.otherHolders(), w.Lower.ID().ObjectName())
}
