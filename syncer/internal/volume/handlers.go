package volume

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Watch adds the handlers. Placer must be set by then.
//
// A handler finds the upper volumes that an event concerns, notes in their tracks what only the event can tell, such
// as that a deletion was seen, and queues them. It reads caches, and makes no request.
func (c *Controller) Watch() error {
	return errors.Join(
		c.upper.Claims.Watch(cluster.Handler[*pvc]{Changed: c.upperClaimChanged, Vanished: c.vanished(plan.TheUpperClaim)}),
		c.upper.Volumes.Watch(cluster.Handler[*pv]{Changed: c.upperVolumeChanged, Vanished: c.upperVolumeVanished}),
		c.upper.WatchClasses(c.upperClassChanged),
		c.upper.WatchNodes(c.nodeChanged),
		c.lower.Claims.Watch(cluster.Handler[*pvc]{Changed: c.lowerClaimChanged, AlsoOld: marksChanged, Vanished: c.vanished(plan.TheLowerClaim)}),
		c.lower.Volumes.Watch(cluster.Handler[*pv]{Changed: c.lowerVolumeChanged, AlsoOld: claimRefChanged, Vanished: c.vanished(plan.TheLowerVolume)}),
		c.lower.Namespaces.Watch(cluster.Handler[*corev1.Namespace]{Changed: c.lowerNamespaceChanged}),
		c.lower.WatchClasses(c.lowerClassChanged),
	)
}

// SnapshotChanged queues the claims that are to be restored from a snapshot, named as in snapshot.Config.Changed.
func (c *Controller) SnapshotChanged(name cache.ObjectName) {
	c.tracker.wake(interest{theUpperSnapshot, name}, nil)
}

// vanished is for an object that came and went while a watch was broken.
func (c *Controller) vanished(object plan.Objects) func(cache.ObjectName) {
	return func(name cache.ObjectName) { c.tracker.wake(interest{object, name}, nil) }
}

func (c *Controller) upperVolumeVanished(name cache.ObjectName) {
	c.tracker.enqueue(name.Name, false, nil)
}

// upperClaimChanged notes nothing in the track of a volume that the claim merely names: anybody can name any volume.
func (c *Controller) upperClaimChanged(claim *pvc, change cluster.Change) {
	id, unbound := record.IDOf(claim), claim.Spec.VolumeName == ""
	own := record.ProvisionedName(id)
	noteDeletion := func(tr *track) {
		if change == cluster.Deleted {
			tr.Deleted.Claim = claim.UID
		}
	}
	c.tracker.enqueue(own, unbound && change == cluster.Present && c.concernsUs(claim), func(tr *track) {
		tr.claim = id.ObjectName()
		if unbound || claim.Spec.VolumeName == own {
			noteDeletion(tr)
		}
	})
	if !unbound && claim.Spec.VolumeName != own {
		if volume := c.upper.Volumes.Get(cluster.Named(claim.Spec.VolumeName)); volume == nil || !id.Is(volume.Spec.ClaimRef) {
			noteDeletion = nil
		}
		c.tracker.enqueue(claim.Spec.VolumeName, false, noteDeletion)
	}
	if offer := (record.Offer{Owner: c.Owner, To: id.ObjectName()}).String(); len(c.lower.Claims.ByIndex(indexOffers, offer)) > 0 {
		c.offerChanged(offer)
	}
	c.tracker.wake(interest{plan.TheUpperClaim, id.ObjectName()}, nil)
	c.Placer.Changed(record.VolumeNameOf(claim), claim)
}

// concernsUs keeps syncers that share the upper informers from reconciling each other's unbound claims.
func (c *Controller) concernsUs(claim *pvc) bool {
	if !c.Serves(claim) {
		return false
	}
	if plan.SelectedNode(claim) != "" {
		return c.placementOf(claim) != plan.PlacedElsewhere || plan.DataSourceOf(&claim.Spec) != nil // Its source may be here.
	}
	return !plan.ClassWaits(c.upper.Class(volumehelper.GetPersistentVolumeClaimClass(claim)))
}

func (c *Controller) upperVolumeChanged(volume *pv, _ cluster.Change) {
	ours := record.OwnerOf(volume) == c.Owner
	c.tracker.enqueue(volume.Name, ours, func(tr *track) { tr.SawPublished = tr.SawPublished || ours })
	c.tracker.wake(interest{plan.TheUpperVolume, cluster.Named(volume.Name)}, nil)
}

func (c *Controller) lowerClaimChanged(claim *pvc, change cluster.Change) {
	if name := c.upperVolumeOf(claim); name != "" {
		c.tracker.enqueue(name, true, func(tr *track) {
			if change == cluster.Deleted {
				tr.Deleted.LowerClaim = claim.UID
			}
		})
	}
	if value, offered := claim.Annotations[record.AnnOffer]; offered {
		c.offerChanged(value)
	}
	c.tracker.wake(interest{plan.TheLowerClaim, cache.MetaObjectToName(claim)}, nil)
}

// upperVolumeOf returns "" unless the lower claim has our marks.
func (c *Controller) upperVolumeOf(claim *pvc) string {
	if claim == nil || record.OwnerOf(claim) != c.Owner {
		return ""
	}
	return claim.Annotations[record.AnnUpperVolume]
}

func marksChanged(old, now *pvc) bool {
	return record.OwnerOf(old) != record.OwnerOf(now) || old.Annotations[record.AnnUpperVolume] != now.Annotations[record.AnnUpperVolume] ||
		old.Annotations[record.AnnOffer] != now.Annotations[record.AnnOffer]
}

func (c *Controller) lowerVolumeChanged(disk *pv, change cluster.Change) {
	note := func(tr *track) {
		if change == cluster.Deleted {
			tr.Deleted.Disk = disk.UID
		}
	}
	if record.DiskOwnerOf(disk) == c.Owner {
		if stored, _ := c.records.Disk(disk); stored != nil && stored.UpperVolume != "" { // A reconcile reports a damaged record.
			c.tracker.enqueue(stored.UpperVolume, true, note)
		}
	}
	if ref := disk.Spec.ClaimRef; ref != nil {
		claim := cache.NewObjectName(ref.Namespace, ref.Name)
		if name := c.upperVolumeOf(c.lower.Claims.Get(claim)); name != "" {
			c.tracker.enqueue(name, true, nil)
		}
		c.tracker.wake(interest{plan.TheLowerClaim, claim}, nil)
	} else {
		c.tracker.wake(interest{plan.TheLowerVolume, anyFreeVolume}, nil)
	}
	c.tracker.wake(interest{plan.TheLowerVolume, cluster.Named(disk.Name)}, note)
}

func claimRefChanged(old, now *pv) bool {
	return old.Spec.ClaimRef != nil && (now.Spec.ClaimRef == nil || old.Spec.ClaimRef.UID != now.Spec.ClaimRef.UID)
}

func (c *Controller) lowerNamespaceChanged(namespace *corev1.Namespace, _ cluster.Change) {
	c.tracker.wake(interest{theLowerNamespace, cluster.Named(namespace.Name)}, nil)
}

func (c *Controller) upperClassChanged(class *storagev1.StorageClass, _ cluster.Change) {
	if _, mapped := c.Classes[class.Name]; mapped {
		c.reconsiderUnbound(class.Name)
	}
}

func (c *Controller) lowerClassChanged(class *storagev1.StorageClass, _ cluster.Change) {
	for upper, lower := range c.Classes {
		if lower == class.Name {
			c.reconsiderUnbound(upper)
		}
	}
}

// nodeChanged notices a node that goes, or that becomes one of ours, after the scheduler has chosen it for a claim.
func (c *Controller) nodeChanged(name string) {
	if c.Nodes.Has(name) || !c.Nodes.Exists(name) {
		for class := range c.Classes {
			c.reconsiderUnbound(class)
		}
	}
}

func (c *Controller) reconsiderUnbound(class string) {
	for _, claim := range c.Unbound(class) {
		c.upperClaimChanged(claim, cluster.Present)
	}
}
