package syncer

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// Handlers only find the upper volumes that an event concerns, and queue them.

// change says what an event shows of an object.
type change uint8

const (
	present change = iota
	// deleted comes from a watch, which has seen the deletion itself.
	deleted
	// missing comes from a relist, which shows no more than an absence.
	missing
)

// onChange turns a function into a handler. If also reports true of an update, the function gets the old object too.
func onChange[T apiObject](changed func(T, change), also func(old, now T) bool) cache.TypedResourceEventHandlerFuncs[T] {
	var none T
	return cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc: func(obj T) { changed(obj, present) },
		UpdateFunc: func(old, now T) {
			if old.GetUID() != now.GetUID() {
				changed(old, missing)
			} else if also != nil && also(old, now) {
				changed(old, present)
			}
			changed(now, present)
		},
		DeleteFunc: func(gone cache.DeletedObject[T]) {
			switch {
			case gone.OptionalObj == none: // No copy was ever delivered, so nothing was concluded from one.
			case gone.FinalStateUnknown != nil:
				changed(gone.OptionalObj, missing)
			default:
				changed(gone.OptionalObj, deleted)
			}
		},
	}
}

func (s *Syncer) upperClaimChanged(claim *pvc, c change) {
	name, unbound := cache.MetaObjectToName(claim), claim.Spec.VolumeName == ""
	note := func(tr *track) {
		tr.claim = name
		tr.sawUnbound = tr.sawUnbound || unbound
		if c == deleted {
			tr.deletedClaim = claim.UID
		}
	}
	s.tracker.enqueue(volumeNameOf(claim), unbound && c == present && s.concernsUs(claim), note)
	if own := provisionedName(idOf(claim)); !unbound && own != claim.Spec.VolumeName {
		s.tracker.enqueue(own, false, nil) // It was bound to another volume than the one we were making.
	}
	s.tracker.wake(interest{theUpperClaim, name}, nil)
}

// concernsUs keeps syncers that share the upper informers from reconciling each other's unbound claims.
func (s *Syncer) concernsUs(claim *pvc) bool {
	if !s.options.serves(claim) {
		return false
	}
	if where := s.placementOf(claim); where != unplaced {
		return where == placedHere
	}
	class, _ := s.upperClasses.Get(volumehelper.GetPersistentVolumeClaimClass(claim)) // The only error is NotFound.
	return !classWaits(class)
}

func (s *Syncer) upperVolumeChanged(volume *pv, _ change) {
	ours := ownerOf(volume) == s.options.Owner
	s.tracker.enqueue(volume.Name, ours, func(tr *track) { tr.sawPublished = tr.sawPublished || ours })
	s.tracker.wake(interest{theUpperVolume, clusterScoped(volume.Name)}, nil)
}

func (s *Syncer) lowerClaimChanged(claim *pvc, c change) {
	if name := s.upperVolumeOf(claim); name != "" {
		s.tracker.enqueue(name, true, func(tr *track) {
			if c == deleted {
				tr.deletedLowerClaim = claim.UID
			}
		})
	}
	s.tracker.wake(interest{theLowerClaim, cache.MetaObjectToName(claim)}, nil)
}

// upperVolumeOf returns "" unless the lower claim has our marks.
func (s *Syncer) upperVolumeOf(claim *pvc) string {
	if claim == nil || ownerOf(claim) != s.options.Owner {
		return ""
	}
	return claim.Annotations[annUpperVolume]
}

func marksChanged(old, now *pvc) bool {
	return ownerOf(old) != ownerOf(now) || old.Annotations[annUpperVolume] != now.Annotations[annUpperVolume]
}

func (s *Syncer) lowerVolumeChanged(disk *pv, c change) {
	note := func(tr *track) {
		if c == deleted {
			tr.deletedDisk = disk.UID
		}
	}
	if name := disk.Annotations[annUpperVolume]; name != "" && ownerOf(disk) == s.options.Owner {
		s.tracker.enqueue(name, true, note)
	}
	if ref := disk.Spec.ClaimRef; ref != nil {
		claim := cache.NewObjectName(ref.Namespace, ref.Name)
		if name := s.upperVolumeOf(s.lowerClaims.get(claim)); name != "" {
			s.tracker.enqueue(name, true, nil)
		}
		s.tracker.wake(interest{theLowerClaim, claim}, nil)
	}
	s.tracker.wake(interest{theLowerVolume, clusterScoped(disk.Name)}, note)
}

func claimRefChanged(old, now *pv) bool {
	return old.Spec.ClaimRef != nil && (now.Spec.ClaimRef == nil || old.Spec.ClaimRef.UID != now.Spec.ClaimRef.UID)
}

func (s *Syncer) lowerNamespaceChanged(namespace *corev1.Namespace, _ change) {
	s.tracker.wake(interest{0, clusterScoped(namespace.Name)}, nil)
}

func (s *Syncer) upperClassChanged(class *storagev1.StorageClass, _ change) {
	if _, mapped := s.options.Classes[class.Name]; mapped {
		s.reconsiderUnbound(class.Name)
	}
}

func (s *Syncer) lowerClassChanged(class *storagev1.StorageClass, _ change) {
	for upper, lower := range s.options.Classes {
		if lower == class.Name {
			s.reconsiderUnbound(upper)
		}
	}
}

// nodeHandler notices a node that joins the selection after the scheduler has chosen it for a claim.
func (s *Syncer) nodeHandler() cache.TypedResourceEventHandlerFuncs[*corev1.Node] {
	joined := func(node *corev1.Node) {
		if len(s.options.NodeSelector) > 0 && s.isVirtualNode(node.Name) {
			for class := range s.options.Classes {
				s.reconsiderUnbound(class)
			}
		}
	}
	return cache.TypedResourceEventHandlerFuncs[*corev1.Node]{
		AddFunc: joined,
		UpdateFunc: func(old, now *corev1.Node) {
			if !maps.Equal(old.Labels, now.Labels) {
				joined(now)
			}
		},
	}
}

func (s *Syncer) reconsiderUnbound(class string) {
	for _, claim := range s.upperClaims.byIndex(indexUnboundClaims, class) {
		s.upperClaimChanged(claim, present)
	}
}
