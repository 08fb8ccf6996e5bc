package fakecluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// The keys of the snapshot controller.
const (
	AnnBeingDeleted = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"

	contentProtection  = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
	boundProtection    = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"
	asSourceProtection = "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection"
	claimAsSource      = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
)

func (c *Cluster) content(name string) *Content {
	return stored[*Content](c.contents, cache.ObjectName{Name: name})
}

// ContentName is the content that a snapshot has, or is going to have.
func (s *VolumeSnapshot) ContentName() string {
	return cmp.Or(s.Status.Content, s.Spec.Source.Content, "snapcontent-"+string(s.UID))
}

func (c *Content) snapshotKey() cache.ObjectName {
	return cache.NewObjectName(c.Spec.Ref.Namespace, c.Spec.Ref.Name)
}

func (c *Content) boundTo(s *VolumeSnapshot) bool {
	return c != nil && c.snapshotKey() == keyOf(s) && c.Spec.Ref.UID == s.UID
}

// RestoredFrom returns the name of the snapshot that a claim is to be filled from, or "".
func RestoredFrom(claim *corev1.PersistentVolumeClaim) string {
	if source := claim.Spec.DataSource; source != nil && source.Kind == "VolumeSnapshot" && source.APIGroup != nil && *source.APIGroup == SnapshotAPI.Group {
		return source.Name
	}
	return ""
}

// inNamespace has the stored objects themselves, by name. Snapshots are few, so their controllers scan.
func inNamespace[T Object](t *table, namespace string) (all []T) {
	entries := t.selected(filter{namespace: namespace})
	sortByKey(entries)
	for _, e := range entries {
		all = append(all, e.obj.(T))
	}
	return all
}

// wakeSnapshots queues what a change to any object may concern.
func (c *Cluster) wakeSnapshots(key cache.ObjectName, obj Object) {
	switch obj := obj.(type) {
	case *VolumeSnapshot:
		c.enqueue(bindSnapshots, key)
		for _, claim := range inNamespace[*corev1.PersistentVolumeClaim](c.claims, key.Namespace) {
			if RestoredFrom(claim) == key.Name {
				c.enqueue(provisionClaims, keyOf(claim))
			}
		}
		if claim := obj.Spec.Source.Claim; claim != "" {
			c.enqueue(releaseSources, cache.NewObjectName(key.Namespace, claim))
		}
	case *Content:
		c.enqueue(protectContents, key)
		c.enqueue(driveContents, key)
		c.enqueue(bindSnapshots, obj.snapshotKey())
	case *corev1.PersistentVolumeClaim, *SnapshotClass:
		if len(c.snapshots.objects) > 0 {
			for _, s := range inNamespace[*VolumeSnapshot](c.snapshots, key.Namespace) {
				c.enqueue(bindSnapshots, keyOf(s))
			}
		}
	}
}

func (c *Cluster) protectContent(content *Content) bool {
	return content.Spec.Ref.UID != "" && c.setFinalizer(SnapshotController, c.contents, content, contentProtection, true)
}

// releaseSource lets a claim go once no snapshot of it is being taken.
func (c *Cluster) releaseSource(claim *corev1.PersistentVolumeClaim) bool {
	return !slices.ContainsFunc(inNamespace[*VolumeSnapshot](c.snapshots, claim.Namespace), func(s *VolumeSnapshot) bool {
		return s.Spec.Source.Claim == claim.Name && !s.Status.Ready
	}) && c.setFinalizer(SnapshotController, c.claims, claim, claimAsSource, false)
}

func (c *Cluster) bindSnapshot(s *VolumeSnapshot) bool {
	content := c.content(s.ContentName())
	report := func(status SnapshotStatus) bool {
		return status != s.Status && edit(c, SnapshotController, c.snapshots, s, func(s *VolumeSnapshot) { s.Status = status })
	}
	switch {
	case s.DeletionTimestamp != nil:
		return c.deleteSnapshot(s, content)
	case c.setFinalizer(SnapshotController, c.snapshots, s, asSourceProtection, true):
		return true
	case content.boundTo(s) && content.Spec.Policy == corev1.PersistentVolumeReclaimDelete && c.setFinalizer(SnapshotController, c.snapshots, s, boundProtection, true):
		return true
	case content.boundTo(s):
		// Once a snapshot is ready, it no longer follows its content's status.
		return !s.Status.Ready && report(SnapshotStatus{Content: content.Name, Ready: content.Status.Ready, Error: content.Status.Error})
	case s.Status.Ready:
		return report(SnapshotStatus{Content: s.Status.Content, Error: SnapshotError{Message: "VolumeSnapshotContent is missing"}})
	case content == nil:
		return s.Spec.Source.Claim != "" && c.createContent(s)
	}
	return content.Spec.Source.Snapshot != "" && content.snapshotKey() == keyOf(s) && content.Spec.Ref.UID == "" &&
		edit(c, SnapshotController, c.contents, content, func(content *Content) { content.Spec.Ref.UID = s.UID })
}

// createContent also replaces a content that has gone, and so takes the snapshot again.
func (c *Cluster) createContent(s *VolumeSnapshot) bool {
	claim, class := c.claim(cache.NewObjectName(s.Namespace, s.Spec.Source.Claim)), stored[*SnapshotClass](c.snapshotClasses, cache.ObjectName{Name: s.Spec.Class})
	if claim == nil {
		return false
	} else if !slices.Contains(claim.Finalizers, claimAsSource) {
		return c.setFinalizer(SnapshotController, c.claims, claim, claimAsSource, true)
	}
	handle := handleOf(c.volume(claim.Spec.VolumeName))
	if class == nil || claim.Status.Phase != corev1.ClaimBound || handle == "" {
		return false
	}
	content := &Content{ObjectMeta: metav1.ObjectMeta{Name: s.ContentName()}}
	content.Spec.Ref = corev1.ObjectReference{Namespace: s.Namespace, Name: s.Name, UID: s.UID}
	content.Spec.Policy, content.Spec.Driver, content.Spec.Class, content.Spec.Source.Volume = class.Policy, class.Driver, class.Name, handle
	c.insert(SnapshotController.writer(), c.contents, content)
	return true
}

func (c *Cluster) deleteSnapshot(s *VolumeSnapshot, content *Content) bool {
	release := func(finalizer string) bool {
		return c.setFinalizer(SnapshotController, c.snapshots, s, finalizer, false)
	}
	switch {
	case !slices.Contains(s.Finalizers, asSourceProtection) && !slices.Contains(s.Finalizers, boundProtection):
		return false
	case !content.boundTo(s) || s.Status.Content == "" && s.Spec.Source.Content != "":
		return release(asSourceProtection) || release(boundProtection)
	case slices.ContainsFunc(inNamespace[*corev1.PersistentVolumeClaim](c.claims, s.Namespace), func(claim *corev1.PersistentVolumeClaim) bool {
		return RestoredFrom(claim) == s.Name && claim.Status.Phase == corev1.ClaimPending
	}):
		return false
	case !metav1.HasAnnotation(content.ObjectMeta, AnnBeingDeleted):
		return edit(c, SnapshotController, c.contents, content, func(content *Content) { metav1.SetMetaDataAnnotation(&content.ObjectMeta, AnnBeingDeleted, "yes") })
	case content.Spec.Policy != corev1.PersistentVolumeReclaimDelete:
		return release(asSourceProtection) || release(boundProtection)
	case content.DeletionTimestamp == nil:
		c.terminate(SnapshotController.writer(), c.contents, content, nil)
		return true
	}
	return release(asSourceProtection)
}
